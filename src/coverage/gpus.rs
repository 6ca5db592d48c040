//! GPUs as users name them.

use anyhow::{Context, Result};
use gpu_code_object::Gpu;

use super::native;

/// The distinct GPUs that `words` name, in order. `native` stands for those of this machine.
pub fn parse_gpus(words: &[String]) -> Result<Vec<Gpu>> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for word in words
        .iter()
        .map(|word| word.trim())
        .filter(|word| !word.is_empty())
    {
        let named = match word.eq_ignore_ascii_case("native") {
            true => native::gpus().context("cannot tell which GPU is 'native'")?,
            false => vec![word.parse()?],
        };
        for gpu in named {
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
            }
        }
    }
    anyhow::ensure!(
        gpus.is_empty() == words.is_empty(),
        "the name of a GPU cannot be empty"
    );
    Ok(gpus)
}

/// `MI100 (gfx908:sramecc+:xnack-)`, or just the target.
pub fn label(gpu: &Gpu) -> String {
    gpu.product()
        .map_or_else(|| gpu.to_string(), |product| format!("{product} ({gpu})"))
}

/// `sramecc+ and xnack-`, if any feature was left out.
pub fn assumption(gpu: &Gpu) -> Option<String> {
    Some(gpu.assumed_features())
        .filter(|features| !features.is_empty())
        .map(|features| features.join(" and "))
}
