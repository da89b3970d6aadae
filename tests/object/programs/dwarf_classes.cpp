#include "dwarf_shared.h"

volatile int sink;

namespace shapes::flat
{
template <typename Number> struct Square {
    Number side;
    Number area() const
    {
        return side * side + scale(sink);
    }
    __attribute__((noinline)) Number volume(Number height) const;
};

template <typename Number> Number Square<Number>::volume(Number height) const
{
    return area() * height;
}

inline int through_lambda(int value)
{
    auto kept_apart = [value](int other) __attribute__((noinline))
    {
        return scale_twice(other + value);
    };
    return kept_apart(sink) + kept_apart(value);
}
} // namespace shapes::flat

int main(int argc, char **)
{
    using namespace shapes::flat;
    return Square<int>{argc}.volume(sink) + Square<long>{sink}.volume(argc) + through_lambda(argc);
}
