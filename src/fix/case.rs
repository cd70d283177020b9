//! One thing to fix, a sample or a finding, and the code that it is fixed in.

use std::path::PathBuf;

use anyhow::Result;

use super::sample_file::{Location, Sample};
use super::test_runner::SandboxRunner;
use crate::domain::{Finding, Origin, Witness, digest};
use crate::lab::TargetSpec;
use crate::services::Services;

pub enum Case {
    /// Without a target, it runs in its image.
    Sample(Box<Sample>, Option<TargetSpec>),
    Finding(Box<Finding>, TargetSpec),
}

/// A case's code in the sandbox.
pub struct CaseCode {
    pub runner: SandboxRunner,
    pub spec: TargetSpec,
    pub is_package: bool,
}

impl Case {
    /// A checkout may mix languages, and the sample knows which one is meant.
    pub fn of_sample(mut sample: Sample, mut spec: Option<TargetSpec>) -> Self {
        if let Some(spec) = spec.as_mut().filter(|spec| !spec.is_package()) {
            spec.protocol.language = sample.language.unwrap_or(spec.protocol.language);
            // A member of a larger project is built from that project's top.
            if let (Ok(top), Some(member)) = (spec.checkout_dir(), &spec.protocol.build.workdir) {
                let inside =
                    |location: &&mut Location| top.join(member).join(&location.file).is_file();
                for location in sample.locations.iter_mut().filter(inside) {
                    location.file = format!("{member}/{}", location.file);
                }
            }
        }
        Self::Sample(Box::new(sample), spec)
    }

    pub fn cve(&self) -> Option<&str> {
        match self {
            Self::Sample(sample, _) => sample.cve.as_deref(),
            Self::Finding(..) => None,
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Sample(sample, _) => &sample.id,
            Self::Finding(finding, _) => &finding.id,
        }
    }

    /// The folder that `--apply` would change.
    pub fn checkout(&self) -> Option<PathBuf> {
        match self {
            Self::Sample(_, spec) => spec.as_ref()?.checkout_dir().ok().map(PathBuf::from),
            Self::Finding(finding, spec) => {
                match (spec.checkout_dir(), &finding.evidence.revision.origin) {
                    (Ok(dir), _) => Some(dir.to_owned()),
                    (_, Origin::Checkout { path, .. }) if spec.is_recorded() => Some(path.clone()),
                    _ => None,
                }
            }
        }
    }

    /// `None` for a sample that runs in its image.
    pub async fn code(&self, services: &Services) -> Result<Option<CaseCode>> {
        let mut spec = match self {
            Self::Sample(_, None) => return Ok(None),
            Self::Sample(_, Some(spec)) | Self::Finding(_, spec) => spec.clone(),
        };
        let (lab, is_package) = (&services.lab, spec.is_package());
        if is_package {
            spec = lab.checkout_of(&lab.prepare_source(&spec).await?, &[]).await?;
        }
        if let Self::Finding(finding, _) = self
            && let Witness::Test(test) = &finding.evidence.witness
        {
            spec = spec.without_test(&test.path);
        }
        let runner = SandboxRunner { lab: lab.clone(), target: lab.prepare(&spec).await? };
        Ok(Some(CaseCode { runner, spec, is_package }))
    }

    /// Changes with the case and with its code, so that no stored work is taken for another's.
    pub fn fingerprint(&self, code: Option<&CaseCode>) -> Result<String> {
        let case = match self {
            Self::Sample(sample, _) => serde_json::to_string(sample)?,
            Self::Finding(finding, _) => serde_json::to_string(&finding.evidence.witness)?,
        };
        let code = match code.map(|code| &code.runner.target.revision().origin) {
            Some(Origin::Checkout { digest, .. }) => digest.as_str(),
            _ => "",
        };
        Ok(digest([case.as_str(), code]))
    }
}
