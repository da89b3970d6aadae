// Calls step 20 times. It outgrows its stack, and every other call panics.
package main

import "runtime"

//go:noinline
func step(depth int, leaves bool) int {
	var room [1000]int
	room[depth] = depth
	if depth > 0 {
		return step(depth-1, leaves) + room[depth/2]
	}
	if leaves {
		panic(1)
	}
	return room[0]
}

//go:noinline
func call(number int) {
	defer func() { recover() }()
	step(number, number%2 == 0)
}

func main() {
	runtime.LockOSThread()
	for number := 0; number < 20; number++ {
		call(number)
	}
}
