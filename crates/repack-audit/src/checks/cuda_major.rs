//! Do the binaries link to the CUDA major that the package is for?

use repack_gpu::cuda;

use crate::floors::declared_floor;
use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let declared = declared_floor(subject.depends, &cuda::TOOLKITS);
    let Some(major) = subject.cuda_major.or(declared.map(|floor| floor.major())) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        for needed in &binary.needed {
            if let Some(other) = cuda::major_of_library(needed)
                && other != major
            {
                let message = format!(
                    "needs {needed} from CUDA {other}, but this variant is for CUDA {major}"
                );
                let finding = Lint::CudaMajor.at(path, message);
                if binary.delay_loaded.contains(needed) {
                    findings.push(finding.rated(Severity::Warning));
                } else {
                    findings.push(finding);
                }
                // Its other needs would only say the same.
                break;
            }
        }
    }
    findings
}
