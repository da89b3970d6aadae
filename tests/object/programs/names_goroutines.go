package main

type grid struct{ sum int }

//go:noinline
func (g *grid) burn() {
	for turn := 0; turn < 60000000; turn++ {
		g.sum += turn
	}
}

//go:noinline
func worker(done chan int) {
	g := grid{}
	g.burn()
	done <- g.sum
}

func main() {
	done := make(chan int)
	go worker(done)
	<-done
}
