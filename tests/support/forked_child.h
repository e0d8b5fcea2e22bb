// For tests that go on in the child of a fork.
#pragma once

// Call it first in the child. A crash or a minute's wait then ends the child, and ThreadSanitizer lets it start
// threads.
void test_prepare_child(void);
