fn main() -> Result<(), warpsmith_builder::Error> {
    warpsmith_builder::Builder::new("kernels").build()
}
