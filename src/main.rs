use std::process::ExitCode;

// Facts are many small strings, which this allocator serves much faster than the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    redwatch::cli::main()
}
