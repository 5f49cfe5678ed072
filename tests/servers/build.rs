//! Joins the guide's blocks of code into one file. They need sqlx, so they cannot be doctests.

use std::{env, fs, io};

const GUIDE: &str = "../../docs/services.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={GUIDE}");
    let guide = fs::read_to_string(GUIDE)?;
    let code = String::from_iter(
        guide
            .split("```")
            .filter_map(|block| block.strip_prefix("rust")),
    );
    fs::write(env::var("OUT_DIR").unwrap() + "/guide.rs", code)
}
