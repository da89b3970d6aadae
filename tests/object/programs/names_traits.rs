trait Work {
    fn work(&self);
}

struct Grid<T>(T);

impl<T> Work for Grid<T> {
    #[inline(never)]
    fn work(&self) {
        engine::burn();
        engine::burn();
        unsafe { std::ptr::read_volatile(&0) };
    }
}

mod engine {
    #[inline(never)]
    pub fn burn() {
        let mut count = 0u64;
        for turn in 0..30_000_000 {
            unsafe { std::ptr::write_volatile(&mut count, turn) };
        }
    }
}

fn main() {
    Grid(1u8).work();
}
