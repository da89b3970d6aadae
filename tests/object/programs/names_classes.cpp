#include "spin.h"

namespace shapes
{
template <typename T, int N> struct Grid {
    KEPT Grid()
    {
        SPIN_MS(15);
    }

    KEPT void operator()(T) const
    {
        SPIN_MS(16);
    }
};

KEPT void scale(int)
{
    SPIN_MS(17);
}

KEPT void scale(double)
{
    SPIN_MS(18);
}
} // namespace shapes

namespace
{
KEPT void unnamed()
{
    SPIN_MS(19);
}
} // namespace

int main()
{
    shapes::Grid<long, 3> grid;
    grid(1);
    shapes::scale(1);
    shapes::scale(1.0);
    unnamed();
    return 0;
}
