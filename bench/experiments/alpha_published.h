// RSA signatures a second on a Cryptech Alpha (Rev.02, eight ModExpA7 cores, raw RPC), as Rob Austein measured them
// and posted them to the Cryptech Tech list in "RSA timing experiments with multiple cores". Rounded to five digits.
// They are only compared with: the emulator's model does not see them.
#pragma once

enum { KM_ALPHA_MAX_CLIENTS = 8 };

static const struct {
    const char *blinding;
    unsigned bits;
    double rates[KM_ALPHA_MAX_CLIENTS]; // With 1 to 8 clients.
} km_alpha_published[] = {
    {"on", 1024, {6.9445, 8.2305, 7.9890, 7.8123, 7.4715, 7.3964, 7.3964, 7.3957}},
    {"on", 2048, {2.8398, 3.5884, 3.5732, 3.5284, 3.4373, 3.4312, 3.4315, 3.4310}},
    {"on", 4096, {0.75257, 1.2001, 1.2653, 1.2577, 1.2417, 1.2391, 1.2388, 1.2382}},
    {"off", 1024, {15.625, 20.833, 19.988, 19.290, 18.093, 17.674, 17.673, 17.671}},
    {"off", 2048, {6.2500, 10.868, 11.856, 11.511, 10.851, 10.713, 10.712, 10.711}},
    {"off", 4096, {1.4881, 2.7887, 4.0744, 5.1472, 5.1358, 5.1069, 5.1032, 5.1023}},
};
