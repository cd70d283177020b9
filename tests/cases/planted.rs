//! Every planted bug is confirmed, however its test is written, and replays only where it is planted.

use crate::support::{Case, Home, only_finding};

/// Only a bug whose trigger reaches no new code gets a model, for the review that it needs.
pub fn is_confirmed_and_replays_until_removed(bug: &Case) {
    let (sceptic, needs_review) = (bug.model(), bug.reaches_new_code == Some(false));
    let home = if needs_review { Home::with_model(&sceptic) } else { Home::new() };
    let id = confirm_and_replay(bug, &home, "reproduced");
    if needs_review {
        assert!(sceptic.requests()[0].text().contains("reached no new block"));
    }
    home.run(&["replay", &id, "--repo", &bug.clean()]).exits(0);
}

pub fn is_read_as_the_bug_that_it_shows(style: &Case) {
    let sceptic = style.model();
    confirm_and_replay(style, &Home::with_model(&sceptic), "violation");
}

/// Returns the finding's id. The replay must say `usual_words`, unless the case gives its own.
fn confirm_and_replay(case: &Case, home: &Home, usual_words: &str) -> String {
    let finding = only_finding(case.verify(home, &case.planted(home)));
    assert_eq!(finding["grade"], "confirmed", "{finding}");
    if let Some(place) = &case.place {
        let report = home.read(finding["report"].as_str().unwrap());
        assert!(report.contains(place), "{report}");
    }
    let id = finding["id"].as_str().unwrap();
    home.run(&["replay", id]).exits(1).says(case.says.as_deref().unwrap_or(usual_words));
    id.to_owned()
}
