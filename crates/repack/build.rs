fn main() {
    // The catalog is built into the binary.
    println!("cargo::rerun-if-changed=../../recipes");
}
