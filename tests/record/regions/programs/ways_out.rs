// Every other one of 20 calls of step() panics. Each makes one getppid call, and 100 follow it.
use std::{os::unix::process::parent_id, panic};

#[no_mangle]
#[inline(never)]
pub fn step(leaves: bool) {
    std::hint::black_box(parent_id());
    if leaves {
        panic::resume_unwind(Box::new(1));
    }
}

fn main() {
    for i in 0..20 {
        let _ = panic::catch_unwind(|| {
            step(std::hint::black_box(i % 2 == 1));
            std::hint::black_box(parent_id()); // so that a panic does not pass the return address
        });
        for _ in 0..100 {
            std::hint::black_box(parent_id());
        }
    }
}
