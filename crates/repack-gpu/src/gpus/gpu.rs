//! One GPU architecture, and the vendors' rules for the code that it runs.

use std::fmt;

use crate::target::GpuTarget;

/// Tegra chips, for which NVIDIA promises no binary compatibility with any other.
const INTEGRATED: [u32; 8] = [32, 53, 62, 72, 87, 88, 101, 110];
/// GB10 is no Tegra, but shares its chip with an ARM processor too.
const GB10: u32 = 121;
/// Jetson Thor's capability before CUDA 13, and since.
const THOR: (u32, u32) = (101, 110);

/// The generic processors of LLVM's AMDGPU guide whose names do not say what they stand for, each with the starts of
/// those processors' names.
const GENERIC: [(&str, &[&str]); 4] = [
    (
        "gfx9-generic",
        &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"],
    ),
    ("gfx9-4-generic", &["gfx94", "gfx950"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gpu {
    /// The compute capability, times ten.
    Nvidia(u32),
    /// Such as `gfx90a`.
    Amd(String),
}

impl Gpu {
    /// Whether a machine of that subdir can have it.
    pub fn comes_with(&self, subdir: &str) -> bool {
        let needs_arm =
            matches!(self, Self::Nvidia(gpu) if INTEGRATED.contains(gpu) || *gpu == GB10);
        !(needs_arm && subdir.ends_with("-64"))
    }

    /// Such as `9.0`, for NVIDIA's.
    pub fn compute_capability(&self) -> Option<String> {
        match self {
            Self::Nvidia(capability) => Some(format!("{}.{}", capability / 10, capability % 10)),
            Self::Amd(_) => None,
        }
    }

    /// Whether the driver could choose code for `target`. In doubt, it could.
    pub fn may_run(&self, target: &GpuTarget) -> bool {
        match (self, target) {
            (Self::Nvidia(gpu), _) => {
                target.runs_on(*gpu) || (*gpu == THOR.1 && target.runs_on(THOR.0))
            }
            (Self::Amd(gpu), GpuTarget::Amd(processor)) => {
                processor == gpu || is_generic_for(processor, gpu)
            }
            (Self::Amd(_), _) => false,
        }
    }

    /// Whether `target` is machine code that spares the driver any PTX beside it.
    pub(crate) fn surely_runs(&self, target: &GpuTarget) -> bool {
        match (self, target) {
            (&Self::Nvidia(gpu), &GpuTarget::Sass(code, _)) => {
                let is_integrated = INTEGRATED.contains(&gpu) || INTEGRATED.contains(&code);
                code == gpu || (target.runs_on(gpu) && !is_integrated)
            }
            (Self::Nvidia(_), _) => false,
            (Self::Amd(_), _) => self.may_run(target),
        }
    }

    pub(crate) fn shares_vendor_with(&self, target: &GpuTarget) -> bool {
        matches!(self, Self::Amd(_)) == matches!(target, GpuTarget::Amd(_))
    }

    /// The one that `target` was compiled for, unless it is PTX or for a whole family.
    pub fn of_machine_code(target: &GpuTarget) -> Option<Self> {
        match target {
            GpuTarget::Sass(capability, _) => Some(Self::Nvidia(*capability)),
            GpuTarget::Amd(processor) if !processor.ends_with("-generic") => {
                Some(Self::Amd(processor.clone()))
            }
            _ => None,
        }
    }
}

/// `gfx12-5-generic` is for major 12 and minor 5. A processor's name ends in a digit each for its minor and its stepping.
fn is_generic_for(processor: &str, gpu: &str) -> bool {
    if let Some((_, starts)) = GENERIC.iter().find(|(name, _)| *name == processor) {
        return starts.iter().any(|start| gpu.starts_with(start));
    }
    let Some(family) = processor.strip_suffix("-generic") else {
        return false;
    };
    let open_digits = if family.contains('-') { 1 } else { 2 };
    let rest = gpu.strip_prefix(&family.replace('-', ""));
    rest.is_some_and(|rest| rest.len() == open_digits)
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia(capability) => write!(f, "sm_{capability}"),
            Self::Amd(processor) => f.write_str(processor),
        }
    }
}
