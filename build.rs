//! Embeds `ptx/`, first recompiling any kernels whose sources have changed.

fn main() -> Result<(), warpsmith_builder::Error> {
    warpsmith_builder::shipped::Tree::new(env!("CARGO_MANIFEST_DIR")).embed()
}
