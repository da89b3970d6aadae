/* Namesakes of functions in mock_module.c. */
#include "mock_module.h"

static CASE(twin, void *unused)
{
    warn(); /* mark: other twin */
    return sink * sink * sink * sink * sink * sink * sink * sink;
}

static CASE(equal_twin, void *unused)
{
    warn(); /* mark: other equal_twin */
    return sink;
}
