//! Reading a GPU from its architecture or from a product's name.

use std::str::FromStr;
use std::sync::LazyLock;

use super::gpu::Gpu;

/// Words of a product's full name that say nothing about its architecture.
const IDLE_WORDS: [&str; 17] = [
    "nvidia",
    "geforce",
    "tesla",
    "amd",
    "instinct",
    "radeon",
    "pcie",
    "nvl",
    "ti",
    "super",
    "laptop",
    "gpu",
    "generation",
    "blackwell",
    "server",
    "workstation",
    "edition",
];
/// A capability from here on is a slip of the finger, and no future GPU.
const IMPLAUSIBLE_CAPABILITY: u32 = 200;

struct Architecture {
    gpu: Gpu,
    products: Vec<&'static str>,
}

static ARCHITECTURES: LazyLock<Vec<Architecture>> = LazyLock::new(|| {
    let rows = include_str!("products.txt").lines();
    let architecture = |row: &'static str| {
        let (name, products) = row.split_once(':')?;
        Some(Architecture {
            gpu: from_architecture(name)?,
            products: products
                .split(',')
                .map(str::trim)
                .filter(|product| !product.is_empty())
                .collect(),
        })
    };
    rows.filter_map(architecture).collect()
});

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no GPU that repack knows. It knows these, by architecture or by name:{list}", list = known_names())]
pub struct UnknownGpu(String);

fn known_names() -> String {
    let row =
        |row: &Architecture| format!("\n  {:8}{}", row.gpu.to_string(), row.products.join(", "));
    ARCHITECTURES.iter().map(row).collect()
}

impl Gpu {
    /// Every architecture of the table.
    pub fn known<'a>() -> impl Iterator<Item = &'a Self> {
        ARCHITECTURES.iter().map(|row| &row.gpu)
    }

    /// The products that have this architecture, the best known first.
    pub fn products(&self) -> &'static [&'static str] {
        let row = ARCHITECTURES.iter().find(|row| row.gpu == *self);
        row.map_or(&[], |row| &row.products)
    }

    /// The table cannot have tomorrow's GPUs, nor needs it all of AMD's consumer chips.
    fn is_plausible(&self) -> bool {
        let is_newest = |capability| {
            Self::known().all(|known| !matches!(known, Self::Nvidia(other) if *other > capability))
        };
        Self::known().any(|known| known == self)
            || match self {
                Self::Nvidia(capability) => {
                    is_newest(*capability) && *capability < IMPLAUSIBLE_CAPABILITY
                }
                Self::Amd(processor) => {
                    processor.len() == "gfx1100".len() && processor.starts_with("gfx1")
                }
            }
    }
}

impl FromStr for Gpu {
    type Err = UnknownGpu;

    fn from_str(text: &str) -> Result<Self, UnknownGpu> {
        let name = text.trim().to_lowercase();
        let by_architecture = from_architecture(&name).filter(Self::is_plausible);
        by_architecture
            .or_else(|| from_product(&name))
            .ok_or_else(|| UnknownGpu(text.trim().to_owned()))
    }
}

/// `sm_90`, `sm90a`, `9.0`, `90` or `gfx90a:xnack-`. A suffix describes code, and names no other GPU.
fn from_architecture(name: &str) -> Option<Gpu> {
    if let Some(number) = name.strip_prefix("gfx") {
        let number = number.split(':').next()?;
        let is_number = number.chars().all(|c| c.is_ascii_hexdigit());
        return is_number.then(|| Gpu::Amd(format!("gfx{number}")));
    }
    let number = name.strip_prefix("sm").unwrap_or(name);
    let number = number.strip_prefix('_').unwrap_or(number);
    let number = number.strip_suffix(['a', 'f']).unwrap_or(number);
    let digits = match number.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
        _ => number.to_owned(),
    };
    digits.parse().ok().map(Gpu::Nvidia)
}

fn from_product(name: &str) -> Option<Gpu> {
    let wanted = product_key(name);
    let has_product =
        |row: &&Architecture| row.products.iter().any(|own| product_key(own) == wanted);
    ARCHITECTURES
        .iter()
        .find(has_product)
        .map(|row| row.gpu.clone())
}

/// The same for `A100` and for `NVIDIA A100-SXM4-80GB`, as `nvidia-smi` calls it.
fn product_key(name: &str) -> String {
    let is_idle = |word: &str| {
        let is_memory = word
            .strip_suffix("gb")
            .is_some_and(|size| size.parse::<u32>().is_ok());
        IDLE_WORDS.contains(&word)
            || is_memory
            || word.starts_with("sxm")
            || word.starts_with("hbm")
    };
    let name = name.to_lowercase();
    name.split([' ', '-', '_'])
        .filter(|word| !is_idle(word))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_named_as_people_and_tools_write_it() {
        for (names, expected) in [
            (
                "sm_90, SM90, sm_90a, 9.0, 9.0a, 90, h100, NVIDIA H100 80GB HBM3",
                Some("sm_90"),
            ),
            ("A100, NVIDIA A100-SXM4-80GB, a30", Some("sm_80")),
            ("A10, a10g, RTX A6000", Some("sm_86")),
            (
                "RTX 4090, rtx4090, rtx-4090, GeForce RTX 4070 Ti, l40s",
                Some("sm_89"),
            ),
            ("Tesla T4, 7.5", Some("sm_75")),
            ("B200, 10.0, sm_100f", Some("sm_100")),
            ("sm_130, 13.0", Some("sm_130")),
            ("gfx90a, GFX90A:xnack-, MI250X", Some("gfx90a")),
            ("gfx1151", Some("gfx1151")),
            (
                ", sm_95, sm_900, 9, 9.00, 4090, gfx, gfx90, gfx9000, RTX 6000, nvidia, h1000",
                None,
            ),
        ] {
            for name in names.split(',') {
                let gpu = name.parse::<Gpu>().ok().map(|gpu| gpu.to_string());
                assert_eq!(gpu.as_deref(), expected, "{name}");
            }
        }
    }

    #[test]
    fn every_row_of_the_table_is_read_and_no_product_is_in_two() {
        let rows = include_str!("products.txt").lines();
        assert_eq!(
            rows.filter(|row| !row.starts_with('#')).count(),
            ARCHITECTURES.len()
        );
        for gpu in Gpu::known() {
            for product in gpu.products() {
                assert_eq!(product.parse::<Gpu>().unwrap(), *gpu, "{product}");
            }
        }
    }
}
