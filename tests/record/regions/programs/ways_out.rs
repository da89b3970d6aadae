// Every other one of 20 calls of step() panics. Each makes one getppid call, and 100 follow it.
use std::{os::unix::process::parent_id, panic, ptr};

// Debian 12's rustc is older than std::hint::black_box.
fn black_box<T: Copy>(value: T) -> T {
    unsafe { ptr::read_volatile(&value) }
}

#[no_mangle]
#[inline(never)]
pub fn step(leaves: bool) {
    black_box(parent_id());
    if leaves {
        panic::resume_unwind(Box::new(1));
    }
}

fn main() {
    for i in 0..20 {
        let _ = panic::catch_unwind(|| {
            step(black_box(i % 2 == 1));
            black_box(parent_id()); // so that a panic does not pass the return address
        });
        for _ in 0..100 {
            black_box(parent_id());
        }
    }
}
