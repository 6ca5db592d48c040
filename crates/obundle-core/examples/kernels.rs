//! Prints a line for each kernel of any file that `obundle kernels` reads.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: kernels FILE")?;
    for image in obundle_core::open(path)?.images() {
        let image = image?;
        if image.kind.is_machine_code() {
            for kernel in image.kernels()? {
                println!("{} {}", image.target_name(), kernel.name.escape_debug());
            }
        }
    }
    Ok(())
}
