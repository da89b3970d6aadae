// Attaches to its own child long after starting it, as a debugger does.
package main

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	child := exec.Command("sleep", "60")
	if err := child.Start(); err != nil {
		panic(err)
	}
	defer child.Process.Kill()
	time.Sleep(100 * time.Millisecond)
	for i := 0; i < 100; i++ {
		syscall.Getppid()
	}
	fmt.Println("attaching:", syscall.PtraceAttach(child.Process.Pid))
}
