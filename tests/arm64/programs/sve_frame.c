/* Spins below a frame that holds SVE vectors and has no frame pointer, so that only the length of
 * the vectors tells its size. It does so with two lengths. */
#include "spin.h"

#include <arm_sve.h>
#include <sys/prctl.h>

KEPT void spin(svint32_t *kept)
{
    SPIN_MS(5);
    *kept = svdup_s32(1);
}

KEPT long with_vectors(void)
{
    svint32_t first, second;
    spin(&first);
    spin(&second);
    return svaddv(svptrue_b32(), svadd_x(svptrue_b32(), first, second));
}

KEPT int with_length(int bytes)
{
    return prctl(PR_SVE_SET_VL, bytes) != bytes || with_vectors() != bytes / 2;
}

int main(void)
{
    return with_length(16) + with_length(64);
}
