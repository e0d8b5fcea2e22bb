// How many CPUs a process can really keep busy.
#pragma once

// The fewer of those in its affinity and those that its control groups' quotas pay for. At least 1.
unsigned km_usable_cpus(void);
