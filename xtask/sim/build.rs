//! Copies the examples, so that this program can include each as a module and reach its private
//! reconciler. They stay plain programs, with nothing in them that is only for the simulator.

use std::{env, error::Error, fs, path::Path};

const EXAMPLES: &str = "../../crates/windlass-examples/src/bin";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={EXAMPLES}");
    let out = env::var("OUT_DIR")?;
    for entry in walkdir::WalkDir::new(EXAMPLES) {
        let entry = entry?;
        let name = entry.path().strip_prefix(EXAMPLES)?;
        let copy = Path::new(&out).join(name);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
            continue;
        }
        let example = name.parent().unwrap_or(name).display().to_string();
        let root = format!("crate::examples::{}::", example.replace('-', "_"));
        let text = fs::read_to_string(entry.path())?;
        // An included file cannot have a header of its own.
        fs::write(copy, text.replace("//!", "//").replace("crate::", &root))?;
    }
    Ok(())
}
