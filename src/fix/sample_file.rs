//! Reads samples: Agora's own, and PatchEval's full, agent and OpenHands records.
//!
//! Only the fields named here are read, so a record's reference fix goes no further.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config;
use crate::domain::{Failure, Language, paths, text};

const MAX_FILE_BYTES: u64 = 200 << 20;
const MAX_BAD_RECORDS: usize = 1000;
/// PatchEval's OpenHands records name no image, since its evaluation knows this one.
const PATCHEVAL_IMAGE: &str = "ghcr.io/anonymous2578-data/{cve}:latest";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Sample {
    pub id: String,
    pub cve: Option<String>,
    pub weaknesses: Vec<String>,
    pub statement: Option<String>,
    /// A stored fingerprint is a digest of this struct as JSON, so the key is fixed.
    #[serde(rename = "spots")]
    pub locations: Vec<Location>,
    pub language: Option<Language>,
    pub image: Option<String>,
    /// The project's folder in the image.
    pub work_dir: Option<String>,
    pub poc: Vec<String>,
    pub tests: Vec<String>,
}

/// Code that is known to be vulnerable.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Location {
    pub file: String,
    pub code: Option<String>,
    pub lines: Option<(usize, usize)>,
}

impl Location {
    pub fn read(place: &Value) -> Result<Self, String> {
        RecordFields::of(place.clone())?.location()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BadRecord {
    pub line: usize,
    pub problem: String,
}

/// Where the samples will run, which decides the fields that they need.
#[derive(Debug, Clone, Copy)]
pub enum RunsIn<'a> {
    Repo,
    /// With the image of the records that name none, where `{cve}` stands for their id.
    Image(Option<&'a str>),
}

pub fn read_samples(path: &Path, runs_in: RunsIn) -> Result<(Vec<Sample>, Vec<BadRecord>)> {
    let (samples, bad) = parse(&config::read_text(path, MAX_FILE_BYTES)?, runs_in);
    if samples.is_empty() || bad.len() >= MAX_BAD_RECORDS {
        let problems =
            bad.iter().take(10).map(|bad| format!("\nline {}: {}", bad.line, bad.problem));
        return Err(Failure::usage(format!(
            "{} is no usable file of samples. Give a JSON object, an array or JSON Lines{}",
            path.display(),
            problems.collect::<String>()
        )));
    }
    Ok((samples, bad))
}

pub(super) fn parse(text: &str, runs_in: RunsIn) -> (Vec<Sample>, Vec<BadRecord>) {
    let (mut samples, mut bad) = (Vec::new(), Vec::new());
    let mut seen: HashMap<String, usize> = HashMap::new();
    for (line, record) in (RecordReader { text, at: 0, line: 1, open_arrays: 0 }) {
        let sample = record.and_then(|record| RecordFields::of(record)?.sample(runs_in));
        match sample.map(|sample| (seen.get(&sample.id).copied(), sample)) {
            Ok((None, sample)) => {
                seen.insert(sample.id.clone(), line);
                samples.push(sample);
            }
            Ok((Some(first), Sample { id, .. })) => {
                let problem = format!("`sample_id` {id:?} is already on line {first}");
                bad.push(BadRecord { line, problem });
            }
            Err(problem) => bad.push(BadRecord { line, problem }),
        }
        if bad.len() >= MAX_BAD_RECORDS {
            break;
        }
    }
    (samples, bad)
}

/// Each record with its first line, whether it stands alone, in an array or on a line of its own.
struct RecordReader<'a> {
    text: &'a str,
    at: usize,
    line: usize,
    open_arrays: usize,
}

impl RecordReader<'_> {
    fn advance(&mut self, bytes: usize) {
        self.line += self.text[self.at..self.at + bytes].matches('\n').count();
        self.at += bytes;
    }

    /// How far the next record is: it opens on a later line, indented no deeper than this one.
    fn distance_to_next(&self) -> usize {
        let indent = self.text[..self.at].bytes().rev().take_while(|b| b" \t[".contains(b)).count();
        let rest = &self.text[self.at..];
        let opens = |at: &usize| {
            let code = rest[*at..].trim_start_matches([' ', '\t']);
            code.starts_with('{') && rest.len() - at - code.len() <= indent
        };
        rest.match_indices('\n').map(|(at, _)| at + 1).find(opens).unwrap_or(rest.len())
    }
}

impl Iterator for RecordReader<'_> {
    type Item = (usize, Result<Value, String>);

    fn next(&mut self) -> Option<Self::Item> {
        let rest = &self.text[self.at..];
        let record = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        let between = &rest[..rest.len() - record.len()];
        self.open_arrays += between.matches('[').count();
        self.open_arrays = self.open_arrays.saturating_sub(between.matches(']').count());
        self.advance(between.len());
        let line = self.line;
        let mut values = serde_json::Deserializer::from_str(record).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                self.advance(values.byte_offset());
                Some((line, Ok(value)))
            }
            Some(Err(error)) => {
                let (message, distance) = (error.to_string(), self.distance_to_next());
                self.advance(distance);
                self.open_arrays = 0;
                let what = message.split(" at line ").next().unwrap_or_default();
                let last = line + record[..distance].trim_end().matches('\n').count();
                let at = (line + error.line().saturating_sub(1)).min(last);
                Some((line, Err(format!("the record is not valid JSON: {what} on line {at}"))))
            }
            None => (std::mem::take(&mut self.open_arrays) > 0)
                .then(|| (line, Err("the array is not closed: is the file cut short?".to_owned()))),
        }
    }
}

struct RecordFields(Map<String, Value>);

impl RecordFields {
    fn of(record: Value) -> Result<Self, String> {
        let Value::Object(fields) = record else {
            return Err("a record must be a JSON object".to_owned());
        };
        let key = |key: String| key.trim().to_lowercase().replace([' ', '-'], "_");
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        Ok(Self(given.map(|(name, value)| (key(name), value)).collect()))
    }

    /// The first of the fields `names` that the record has.
    fn first<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &Value)> {
        names.iter().find_map(|name| Some((*name, self.0.get(*name)?)))
    }

    /// As written, unless it is blank.
    fn verbatim(&self, names: &[&str]) -> Result<Option<String>, String> {
        match self.first(names) {
            None => Ok(None),
            Some((_, Value::String(text))) => {
                Ok((!text.trim().is_empty()).then(|| text.replace("\r\n", "\n")))
            }
            Some((name, Value::Number(id))) if name.ends_with("_id") => Ok(Some(id.to_string())),
            Some((name, _)) => Err(format!("`{name}` must be text")),
        }
    }

    fn text(&self, names: &[&str]) -> Result<Option<String>, String> {
        Ok(self.verbatim(names)?.map(|text| text.trim().to_owned()))
    }

    /// One text or a list of them.
    fn texts(&self, names: &[&str]) -> Result<Vec<String>, String> {
        let wrong = |name: &str| format!("`{name}` must be text or a list of texts");
        let Some((name, Value::Array(items))) = self.first(names) else {
            let one = self.text(names).map_err(|_| wrong(self.first(names).map_or("", |f| f.0)))?;
            return Ok(one.into_iter().collect());
        };
        let items = items.iter().map(|item| Ok(item.as_str().ok_or_else(|| wrong(name))?.trim()));
        items.filter(|item| *item != Ok("")).map(|item| item.map(str::to_owned)).collect()
    }

    fn line(&self, name: &str) -> Result<Option<usize>, String> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        let line = number.filter(|number| (0.0..1e9).contains(number) && number.fract() == 0.0);
        line.map(|line| Some(line as usize)).ok_or(format!("`{name}` must be a line number"))
    }

    fn location(&self) -> Result<Location, String> {
        let written = self.text(&["file_path"])?.ok_or("`file_path` is missing")?;
        let file = paths::relative_path(&written.replace('\\', "/")).ok_or_else(|| {
            format!(
                "`file_path` must be relative to the project, not {:?}",
                text::one_line(&written, 100)
            )
        })?;
        let (first, last) = (self.line("start_line")?, self.line("end_line")?);
        let lines = first.map(|first| (first.max(1), last.unwrap_or(first).max(first)));
        Ok(Location { file, code: self.verbatim(&["vulnerable_code", "snippet"])?, lines })
    }

    fn locations(&self, is_patcheval: bool) -> Result<Vec<Location>, String> {
        match self.0.get("vul_func") {
            Some(Value::Array(functions)) => {
                let locations: Result<_, String> = functions.iter().map(Location::read).collect();
                locations.map_err(|problem| format!("in `vul_func`, {problem}"))
            }
            Some(_) => Err("`vul_func` must be a list".to_owned()),
            None if is_patcheval && !self.0.contains_key("file_path") => Ok(Vec::new()),
            None => Ok(vec![self.location()?]),
        }
    }

    fn weaknesses(&self) -> Result<Vec<String>, String> {
        let Some(Value::Object(known)) = self.0.get("cwe_info") else {
            return self.texts(&["cwe_id"]);
        };
        let describe = |(id, about): (&String, &Value)| {
            let words = ["name", "description"].map(|key| about[key].as_str().unwrap_or_default());
            text::one_line(&format!("{id} {}. {}", words[0], words[1]), 400)
        };
        Ok(known.iter().map(describe).collect())
    }

    fn image(&self, id: &str, runs_in: RunsIn) -> Result<Option<String>, String> {
        let named = self.text(&["docker_image", "image_name", "image_url"])?;
        let RunsIn::Image(template) = runs_in else { return Ok(None) };
        let template = template.or(self.instance_cve()?.map(|_| PATCHEVAL_IMAGE));
        let image = named.or_else(|| Some(template?.replace("{cve}", &id.to_lowercase())));
        let image = image.ok_or("`docker_image` is missing: add it, or give --repo or --image")?;
        let plain = |c: char| c.is_ascii_alphanumeric() || "._/:@-".contains(c);
        if image.starts_with(|c: char| c.is_ascii_alphanumeric()) && image.chars().all(plain) {
            return Ok(Some(image));
        }
        Err(format!("`docker_image` {:?} is not an image's name", text::one_line(&image, 100)))
    }

    /// An OpenHands record has its CVE in lower case, and a submission needs it in capitals.
    fn instance_cve(&self) -> Result<Option<String>, String> {
        let id = self.text(&["instance_id"])?.map(|id| id.to_uppercase());
        Ok(id.filter(|id| id.starts_with("CVE-")))
    }

    fn sample(&self, runs_in: RunsIn) -> Result<Sample, String> {
        let patcheval_fields = ["vul_func", "cve_description", "image_name", "instance_id"];
        let is_patcheval = self.first(&patcheval_fields).is_some();
        let cve = self.text(&["cve_id"])?.or(self.instance_cve()?);
        let id = self
            .text(&["sample_id", "instance_id"])?
            .or_else(|| cve.clone().filter(|_| is_patcheval));
        let key = if is_patcheval { "cve_id" } else { "sample_id" };
        // It names a folder, and an empty name would be the folder of all cases.
        let id = id.map(|id| text::one_line(&id, 200)).filter(|id| !id.is_empty());
        let id = id.ok_or(format!("`{key}` is missing"))?;
        let locations = self.locations(is_patcheval)?;
        let poc = self.texts(&["poc_test", "poc_test_cmd"])?;
        if poc.is_empty() && matches!(runs_in, RunsIn::Repo) {
            return Err("`poc_test` is missing: name the test that shows the flaw".to_owned());
        }
        let named = self.text(&["programming_language", "programing_language", "language"])?;
        // The tests' language chooses the toolchain, and the flaw may lie in another's file.
        let files = poc.iter().flat_map(|test| test.split([' ', ':']));
        let by_file = files
            .chain(locations.iter().map(|location| &*location.file))
            .find_map(Language::of_path);
        let repo = self.text(&["repo"])?;
        let folder = repo.as_deref().and_then(|url| url.trim_end_matches('/').rsplit('/').next());
        Ok(Sample {
            weaknesses: self.weaknesses()?,
            statement: self.text(&["problem_statement", "cve_description"])?,
            language: named.and_then(|name| name.parse().ok()).or(by_file),
            image: self.image(cve.as_deref().unwrap_or(&id), runs_in)?,
            work_dir: self.text(&["work_dir"])?.or(folder.map(str::to_owned)),
            tests: self.texts(&["test_paths", "unit_test_cmd", "test_path"])?,
            id,
            cve,
            locations,
            poc,
        })
    }
}
