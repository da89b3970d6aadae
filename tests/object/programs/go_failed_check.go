// In middle, a path runs on from a failed type assertion into the code that grows the stack, and
// from there through the whole function. The bottom of its frame holds a variable's address.
package main

import "container/list"

var table [1 << 20]int

//go:noinline
func burn(pointers [2]*int) {
	for i := 0; i < 300000000; i++ {
		table[i&1] += i
	}
}

//go:noinline
func middle(numbers *list.List) {
	if numbers == nil {
		return
	}
	burn([2]*int{&table[100000], &table[200000]})
	for each := numbers.Front(); each != nil; each = each.Next() {
		table[0] += *each.Value.(*int)
	}
}

func main() {
	middle(list.New())
}
