//! The playground's side of simdb: one function from a request in JSON to an answer in JSON.
//!
//! It keeps nothing between requests, so the page stops a search by ending the worker that runs it. Like
//! the command, it decides nothing and words nothing. `web/src/types.d.ts` mirrors these types.

#[cfg(target_family = "wasm")]
mod browser;
mod catalogue;
mod problem;
mod request;

use simdb_checker::search::Options;

use request::Request;

/// Gives `{"answer": …}`, or `{"problems": […]}` if the request or its scenario is at fault.
pub fn answer(request: &str, options: &Options) -> String {
    match Request::parse(request).and_then(|request| request.answer(options)) {
        Ok(answer) => format!(r#"{{"answer":{answer}}}"#),
        Err(diagnostic) => {
            format!(r#"{{"problems":{}}}"#, request::json(&problem::all(&diagnostic)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ask(request: Value) -> Value {
        serde_json::from_str(&answer(&request.to_string(), &Options::default())).unwrap()
    }

    #[test]
    fn a_problem_is_placed_in_the_units_of_a_javascript_string() {
        let text = "CREATE TABLE t (v text);\n---\na: SELECT '🙂é', nope FROM t;";
        let scenario = json!({"name": "a.sql", "text": text});
        let reply = ask(json!({"task": "run", "scenario": scenario, "target": "mysql"}));
        assert_eq!(reply["problems"][0]["place"], json!({"line": 3, "from": 46, "to": 50}));
    }

    #[test]
    fn a_game_ends_its_replay_where_a_client_cannot_go() {
        let moves = ["ana", "ana", "ben", "ben", "ben", "ana"];
        let scenario = json!({"name": "bowling-shoes"});
        let reply =
            ask(json!({"task": "play", "scenario": scenario, "target": "si", "moves": moves}));
        assert_eq!(reply["answer"]["moves"], 4);
        let remark = &reply["answer"]["position"]["remarks"][0]["text"];
        assert_eq!(remark, "Here ben cannot go next, so the replay ends after 4 moves.");
    }
}
