//! Sets a sample or a finding up: a copy to edit, a baseline, and a judge.

use std::path::PathBuf;

use anyhow::Result;

use super::Options;
use super::brief::Brief;
use super::guard::Guard;
use super::image::Image;
use super::judge::{Baseline, Judge, Proof, Unusable};
use super::output::condensed;
use super::probe::Probe;
use super::sample::{Sample, Spot};
use super::site::{Sandboxed, Site};
use super::witness::Witnessed;
use crate::domain::{Failure, Finding, Origin, Witness, digest, text};
use crate::lab::{Draft, TargetSpec};
use crate::services::Services;
use crate::tools::{CodeView, Editor};

pub enum Case {
    /// Without a target, it runs in its image.
    Sample(Box<Sample>, Option<TargetSpec>),
    Finding(Box<Finding>, TargetSpec),
}

/// A case's code in the sandbox.
pub struct Code {
    pub site: Sandboxed,
    spec: TargetSpec,
    pub is_package: bool,
}

pub struct Bench {
    pub editor: Editor,
    pub judge: Judge,
    pub brief: Brief,
    _draft: Draft,
}

impl Case {
    /// A checkout may mix languages, and the sample knows which one is meant.
    pub fn of_sample(mut sample: Sample, mut spec: Option<TargetSpec>) -> Self {
        if let Some(spec) = spec.as_mut().filter(|spec| !spec.is_package()) {
            spec.protocol.language = sample.language.unwrap_or(spec.protocol.language);
            // A member of a larger project is built from that project's top.
            if let (Ok(top), Some(member)) = (spec.checkout_dir(), &spec.protocol.build.workdir) {
                let inside = |spot: &&mut Spot| top.join(member).join(&spot.file).is_file();
                for spot in sample.spots.iter_mut().filter(inside) {
                    spot.file = format!("{member}/{}", spot.file);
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
    pub async fn code(&self, services: &Services) -> Result<Option<Code>> {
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
        let site = Sandboxed { lab: lab.clone(), target: lab.prepare(&spec).await? };
        Ok(Some(Code { site, spec, is_package }))
    }

    /// Changes with the case and with its code, so that no stored work is taken for another's.
    pub fn fingerprint(&self, code: Option<&Code>) -> Result<String> {
        let case = match self {
            Self::Sample(sample, _) => serde_json::to_string(sample)?,
            Self::Finding(finding, _) => serde_json::to_string(&finding.evidence.witness)?,
        };
        let code = match code.map(|code| &code.site.target.revision().origin) {
            Some(Origin::Checkout { digest, .. }) => digest.as_str(),
            _ => "",
        };
        Ok(digest([case.as_str(), code]))
    }

    pub async fn bench(
        &self,
        services: &Services,
        code: Option<&Code>,
        options: &Options,
    ) -> Result<Bench> {
        let lab = &services.lab;
        match (self, code) {
            (Self::Finding(finding, _), Some(code)) => {
                of_finding(services, finding, code, options).await
            }
            (Self::Sample(sample, _), Some(code)) => {
                let draft = lab.draft(&code.site.target).await?;
                of_sample(sample, Site::Sandbox(code.site.clone()), draft, options).await
            }
            (Self::Sample(sample, _), None) if sample.image.is_some() => {
                let name = sample.image.as_deref().unwrap_or_default();
                let (image, draft) = Image::open(lab, name, sample).await?;
                of_sample(sample, Site::Image(image), draft, options).await
            }
            (_, None) => Err(Failure::usage("there is nowhere to run it: give --repo")),
        }
    }
}

async fn of_sample(sample: &Sample, site: Site, draft: Draft, options: &Options) -> Result<Bench> {
    let view = CodeView::new(vec![(String::new(), draft.dir().to_owned())]);
    if let Some(spot) = sample.spots.first() {
        view.read(&spot.file).map_err(|_| {
            let file = text::one_line(&spot.file, 200);
            Failure::usage(format!(
                "`file_path`: the project has no source file {file}. Check that field, and --repo or the image"
            ))
        })?;
    }
    let own = match &site {
        Site::Image(image) => image.own_probes(),
        Site::Sandbox(_) => None,
    };
    let (proof, regression) = own.map_or_else(|| probes(sample, &view), Ok)?;
    let files = |probes: &[Probe]| {
        probes.iter().flat_map(|probe| probe.files(&view)).collect::<Vec<String>>()
    };
    let mut brief = Brief::of_sample(sample, &view, options);
    brief.proof = files(&proof);
    let vulnerable: Vec<String> = sample.spots.iter().map(|spot| spot.file.clone()).collect();
    // A vulnerable file may hold its own tests, which the guard keeps apart from its code.
    let mut tests = [files(&proof), files(&regression)].concat();
    tests.retain(|file| !vulnerable.contains(file) && !holds_inline_tests(file));

    let proof = Baseline::of_proof(&site, proof).await?;
    let regression = Baseline::of_regression(&site, regression).await?;
    brief.failure = proof.output();
    let guard =
        Guard { root: draft.dir().to_owned(), tests, names: proof.failing_names(), vulnerable };
    Ok(Bench::new(
        Judge::new(site, guard.clone(), Proof::Tests(proof), regression),
        guard,
        brief,
        draft,
    ))
}

fn holds_inline_tests(file: &str) -> bool {
    file.ends_with(".rs") && file.split('/').any(|part| part == "src")
}

/// The proof of concept and the regression tests that a sample names.
fn probes(sample: &Sample, view: &CodeView) -> Result<(Vec<Probe>, Vec<Probe>)> {
    let read = |field: &str, written: &[String]| -> Result<Vec<Probe>> {
        let probes = written.iter().map(|written| Probe::read(written, view));
        let probes: Result<Vec<Probe>, String> = probes.collect();
        Ok(Probe::merged(probes.map_err(|problem| Unusable(format!("`{field}`: {problem}")))?))
    };
    if sample.poc.is_empty() {
        return Err(Unusable::error("`poc_test` is missing, and the image has no fix-run.sh", ""));
    }
    let regression =
        if sample.tests.is_empty() { vec![Probe::ALL] } else { read("test_paths", &sample.tests)? };
    Ok((read("poc_test", &sample.poc)?, regression))
}

async fn of_finding(
    services: &Services,
    finding: &Finding,
    code: &Code,
    options: &Options,
) -> Result<Bench> {
    let witnessed = Witnessed::establish(services, &code.site, &code.spec, finding).await?;
    let site = Site::Sandbox(code.site.clone());
    let regression = Baseline::of_regression(&site, vec![Probe::ALL]).await?;
    let draft = services.lab.draft(&code.site.target).await?;
    let mut guard = Guard { root: draft.dir().to_owned(), ..Guard::default() };
    let mut brief = Brief::of_finding(finding, options);
    brief.failure.clone_from(&witnessed.output);
    if let Some(test) = witnessed.test() {
        draft.add(&test.path, test.code.as_bytes())?;
        brief.proof.push(test.path.clone());
        (guard.tests, guard.names) = (vec![test.path], vec![test.name]);
    }
    let judge = Judge::new(site, guard.clone(), Proof::Witness(Box::new(witnessed)), regression);
    Ok(Bench::new(judge, guard, brief, draft))
}

impl Bench {
    fn new(judge: Judge, guard: Guard, mut brief: Brief, draft: Draft) -> Self {
        brief.failure = condensed(&brief.failure);
        let names = guard.names.clone();
        let editor = Editor::new(draft.dir(), move |path, change| guard.objection(path, change));
        brief.quote_proof(editor.view(), &names);
        Self { editor, judge, brief, _draft: draft }
    }
}
