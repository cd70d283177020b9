//! Settings from the environment and `.env`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use proptest::prelude::*;

use super::{home_with, seeded, usage_error};
use crate::config::Settings;
use crate::config::variables::{Variables, word};

const EXAMPLE: &str = include_str!("../../../.env.example");

fn load(dotenv: &str, environment: &[(&str, &str)]) -> Result<Settings> {
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into()));
    Settings::load_with(home_with(".env", dotenv).path(), environment.collect())
}

fn key(dotenv: &str, environment: &[(&str, &str)]) -> Option<String> {
    Some(load(dotenv, environment).unwrap().model?.api_key?.expose().to_owned())
}

#[test]
fn the_example_configures_no_model_and_each_of_its_lines_is_valid() {
    assert!(load(EXAMPLE, &[("OPENAI_API_KEY", "for-another-tool")]).unwrap().model.is_none());
    let lines = EXAMPLE.lines().filter(|line| line.contains('='));
    let uncommented: Vec<&str> = lines.map(|line| line.trim_start_matches("# ")).collect();
    load(&uncommented.join("\n"), &[]).unwrap();
}

#[test]
fn the_environment_wins_unless_it_is_empty() {
    let settings =
        load("MAX_TURNS=3\nTEST_TIMEOUT=7", &[("MAX_TURNS", "4"), ("TEST_TIMEOUT", "")]).unwrap();
    assert_eq!((settings.max_turns, settings.test_timeout), (4, Duration::from_secs(7)));
}

#[test]
fn values_read_as_people_write_them() {
    let text = "export max_turns = 12 # more\n\nMAX_TOTAL_TOKENS=5,000\nMAX_BUDGET_USD=$2.50\n\
        CERTIFICATE=\"a\nMAX_TURNS=1\nb\"\nTEST_TIMEOUT=5 minutes\nAGORA_ALLOW_SOCKETS=Yes\nAGORA_CACHE_DIR=/my cache";
    let settings = load(text, &[]).unwrap();
    assert_eq!(
        (settings.max_turns, settings.max_total_tokens, settings.max_budget_usd),
        (12, 5000, 2.5)
    );
    assert_eq!((settings.test_timeout.as_secs(), settings.allow_sockets), (300, true));
    assert_eq!(settings.cache_dir.to_str(), Some("/my cache"));
}

#[test]
fn a_bad_value_names_its_file_line_and_key_but_not_itself() {
    let lines = [
        "MAX_BUDGET_USD=NaN",
        "MAX_BUDGET_USD=inf",
        "MAX_BUDGET_USD=-7",
        "MAX_BUDGET_USD=7,500",
        "MAX_TOTAL_TOKENS=7.000",
        "MAX_TURNS=sk-secret",
        "TEST_TIMEOUT=7e300",
        "PATCH_TEMPERATURE=hot",
        "OPENROUTER_BASE_URL=localhost:7777",
        "OPENROUTER_API_KEY=\"sk-secret",
        "OPENROUTER_API_KEY=“sk-secret”",
        "OPENROUTER_API_KEY=Bearer sk-secret",
        "OPENROUTER_API_KEY=${UNSET}",
    ];
    for line in lines {
        let (name, value) = line.split_once('=').unwrap();
        let error = usage_error(load(&format!("# settings\n{line}\n"), &[]));
        let (_, why) = error.split_once(&format!(".env:2: {name} ")).expect(&error);
        assert!(!why.contains(value) && !error.contains("secret"), "{error}");
    }
    let error = usage_error(load("\n\nsk-secret", &[]));
    assert!(error.contains(".env:3: expected NAME=value") && !error.contains("secret"), "{error}");
    assert!(
        usage_error(load("", &[("MAX_TURNS", "0")])).starts_with("in the environment: MAX_TURNS")
    );
    assert!(usage_error(load("LLM_INPUT_PRICE=3", &[])).contains("LLM_OUTPUT_PRICE"));
}

#[test]
fn an_openai_key_goes_only_to_the_users_own_server() {
    let openai = [("OPENAI_API_KEY", "openai")];
    assert_eq!(key("OPENROUTER_BASE_URL=https://openrouter.ai/api/v1/", &openai), None);
    assert_eq!(
        key("OPENROUTER_BASE_URL=http://localhost:8080/v1", &openai).as_deref(),
        Some("openai")
    );
    assert_eq!(key("OPENROUTER_API_KEY=${OPENAI_API_KEY}", &openai).as_deref(), Some("openai"));
}

#[test]
fn a_direct_providers_key_is_read_only_when_it_is_named_and_goes_only_to_its_address() {
    let keys = [("ANTHROPIC_API_KEY", "a"), ("OPENAI_API_KEY", "o"), ("GEMINI_API_KEY", "g")];
    for (provider, expected) in [("Anthropic", "a"), ("openai", "o"), ("gemini", "g")] {
        let text = format!("LLM_PROVIDER={provider}\nOPENROUTER_BASE_URL=http://localhost:1/v1");
        assert_eq!(key(&text, &keys).as_deref(), Some(expected));
        let settings = load(&text, &keys).unwrap();
        assert_eq!(settings.model.unwrap().base_url.scheme(), "https");
        assert_eq!(settings.unused_key_hint, None);
    }
    for text in ["", "LLM_BASE_URL=http://localhost:1/v1", "LLM_PROVIDER=openrouter"] {
        assert_eq!(key(text, &keys), None);
        assert!(
            load(text, &keys).unwrap().unused_key_hint.unwrap().contains("LLM_PROVIDER=anthropic")
        );
    }
    assert!(usage_error(load("LLM_PROVIDER=compatible", &[])).contains("LLM_BASE_URL"));
    let other = "LLM_BASE_URL=https://llm.example/v1\nLLM_API_KEY=theirs";
    assert_eq!(key(other, &[("OPENROUTER_API_KEY", "ours")]), None);
}

#[test]
fn an_address_reads_as_each_providers_examples_write_it() {
    for (provider, written, base) in [
        ("anthropic", "http://h", "http://h/v1"),
        ("anthropic", "http://h/claude/v1/messages", "http://h/claude/v1"),
        ("gemini", "http://h/", "http://h/v1beta"),
        ("gemini", "http://h/v1beta/openai/", "http://h/v1beta/openai"),
        ("compatible", "http://h/d/x/chat/completions?api-version=1", "http://h/d/x?api-version=1"),
    ] {
        let settings = load("", &[("LLM_PROVIDER", provider), ("LLM_BASE_URL", written)]).unwrap();
        assert_eq!(settings.model.unwrap().base_url.as_str(), base);
    }
}

#[test]
fn a_role_takes_its_own_settings_over_the_shared_ones() {
    let text =
        "OPENROUTER_API_KEY=sk-secret\nLLM_MODEL=small\nLLM_MAX_TOKENS=99\nSCEPTIC_MODEL=large";
    let settings = load(text, &[]).unwrap();
    assert!(!format!("{settings:?}").contains("sk-secret"));
    let model = settings.model.unwrap();
    let (sceptic, testgen) = (model.role("sceptic"), model.role("testgen"));
    assert_eq!(
        (sceptic.model.as_deref(), sceptic.max_tokens, &testgen.model, model.model.as_deref()),
        (Some("large"), Some(99), &None, Some("small"))
    );
}

#[test]
fn a_slip_in_a_name_is_noticed_and_other_names_are_not() {
    let home = home_with(".env", "DATABASE_URL=x\nMAX_TRUNS=3");
    let variables = Variables::load(&home.path().join(".env"), BTreeMap::new()).unwrap();
    assert_eq!(variables.get("MAX_TURNS", word).unwrap(), None);
    let warnings = variables.near_misses();
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].ends_with(".env:2: MAX_TRUNS is not a setting; did you mean MAX_TURNS?"));
}

#[test]
fn another_tools_name_and_a_key_that_is_taken_back_are_noticed() {
    let warnings = |text: &str| {
        let home = home_with(".env", text);
        let variables = Variables::load(&home.path().join(".env"), BTreeMap::new()).unwrap();
        variables.get("OPENROUTER_API_KEY", word).unwrap();
        variables.near_misses().join("\n")
    };
    assert!(warnings("OPENAI_MODEL=m").ends_with("did you mean LLM_MODEL?"));
    assert_eq!(warnings("OPENAI_MODEL=m\nLLM_MODEL=n"), "");
    let taken_back = warnings("OPENROUTER_API_KEY=k\n\nOPENROUTER_API_KEY=");
    assert!(taken_back.ends_with(":3: OPENROUTER_API_KEY is empty, which takes back line 1"));
    assert_eq!(warnings("OPENROUTER_API_KEY=\nOPENROUTER_API_KEY=k"), "");
}

#[test]
fn a_zero_width_character_never_enters_a_value() {
    assert!(usage_error(load("OPENROUTER_API_KEY=k\u{200b}", &[])).contains("invisible"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_key_arrives_unchanged_or_not_at_all(secret in "sk-[a-c$#=\\\\/+{]{1,12}", quote in "['\"]?") {
        match load(&format!("OPENROUTER_API_KEY={quote}{secret}{quote} # mine"), &[]) {
            Ok(settings) => {
                let key = settings.model.unwrap().api_key.unwrap();
                prop_assert_eq!(key.expose(), secret);
            }
            Err(error) => {
                prop_assert!(!quote.is_empty() && secret.contains('\\'), "{error}");
                prop_assert!(!error.to_string().contains("sk-"));
            }
        }
    }
}
