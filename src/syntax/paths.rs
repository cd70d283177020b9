//! Tells test code from a project's own code, by its path.

use std::sync::LazyLock;

use regex::Regex;

/// Whether a path, relative to its project, is a test file or lies in a folder that serves tests.
pub fn is_test_path(path: &str) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        let folder = r"(?i:tests?|testing|__tests__|__mocks__|specs?|e2e|mocks?|fakes?|fixtures|ut|harness|benches|(?:unit|integration|raft|http|sys)[-_]?tests?|test[-_]?(?:data|utils?|helpers?|lib|support|kit|suite|cases)|[^/]+[-_]tests?)";
        let stem = r"tests?|conftest|test_[^/]+|test(?:utils?|helpers?)|[^/]+(?:_(?:tests?|unittest|ut)|[.-](?:test|spec))";
        let class = r"Test[A-Z0-9][^/]*|[^/]*(?:Tests?|TestCase|TestBase|[a-z]IT)";
        let pattern = format!(
            r"(?:^|/)(?:{folder}/|(?:{stem})\.\w+$|(?:{class})\.(?:java|cpp|cc)$|testing(?:_\w+)?\.go$)"
        );
        Regex::new(&pattern).expect("a valid pattern")
    });
    TEST.is_match(path)
}
