//! The GPUs that code is compiled for, and those that it runs on.

use std::fmt;

/// A GPU that a binary has code for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuTarget {
    /// NVIDIA machine code: 90 is `sm_90`. The suffix `a` ties it to one chip.
    Sass(u32, &'static str),
    /// NVIDIA PTX, which the driver compiles for that GPU and later ones.
    Ptx(u32, &'static str),
    /// An AMD processor, such as `gfx90a`.
    Amd(String),
}

impl GpuTarget {
    /// Reads what `Display` writes, as a package's provenance has it.
    pub fn parse(name: &str) -> Option<Self> {
        if name.starts_with("gfx") {
            return Some(Self::Amd(name.to_owned()));
        }
        let (kind, number) = name.split_once('_')?;
        let suffix = ["a", "f", ""]
            .into_iter()
            .find(|suffix| number.ends_with(suffix))?;
        let capability = number.strip_suffix(suffix)?.parse().ok()?;
        match kind {
            "sm" => Some(Self::Sass(capability, suffix)),
            "compute" => Some(Self::Ptx(capability, suffix)),
            _ => None,
        }
    }

    /// The compute capability, times ten, of an NVIDIA target.
    pub fn capability(&self) -> Option<u32> {
        match self {
            Self::Sass(capability, _) | Self::Ptx(capability, _) => Some(*capability),
            Self::Amd(_) => None,
        }
    }

    /// Machine code runs on later GPUs of its major, and PTX on all later ones.
    pub fn runs_on(&self, gpu: u32) -> bool {
        match *self {
            Self::Sass(capability, "a") | Self::Ptx(capability, "a") => capability == gpu,
            Self::Sass(capability, _) | Self::Ptx(capability, "f") => {
                capability <= gpu && capability / 10 == gpu / 10
            }
            Self::Ptx(capability, _) => capability <= gpu,
            Self::Amd(_) => false,
        }
    }
}

impl fmt::Display for GpuTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sass(capability, suffix) => write!(f, "sm_{capability}{suffix}"),
            Self::Ptx(capability, suffix) => write!(f, "compute_{capability}{suffix}"),
            Self::Amd(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::GpuTarget::{Amd, Ptx, Sass};

    #[test]
    fn code_runs_on_the_gpus_that_its_kind_allows() {
        let gpus = [75, 80, 86, 90, 100, 103, 120];
        let cases = [
            (Sass(80, ""), vec![80, 86]),
            (Sass(86, ""), vec![86]),
            (Sass(100, "a"), vec![100]),
            (Ptx(90, ""), vec![90, 100, 103, 120]),
            (Ptx(100, "f"), vec![100, 103]),
            (Ptx(100, "a"), vec![100]),
            (Amd("gfx90a".into()), vec![]),
        ];
        for (target, expected) in cases {
            let served: Vec<_> = gpus
                .into_iter()
                .filter(|gpu| target.runs_on(*gpu))
                .collect();
            assert_eq!(served, expected, "{target}");
        }
    }
}
