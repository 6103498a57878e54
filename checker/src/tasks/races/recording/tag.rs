//! The comments by which frameworks say what a statement is for.
//!
//! sqlcommenter writes `/*route='%2Fcart',traceparent='00-…'*/`, and Rails' older query logs write
//! `/*controller:carts,action:update*/`.

use std::collections::BTreeMap;

/// Which request a statement belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tag {
    /// The route, or else the controller and action, or the job. It is empty if only the call is known.
    pub name: String,
    /// What tells one call from the next, if anything does.
    pub call: Option<String>,
}

impl Tag {
    /// Reads the text that stands before and after a statement's words.
    pub fn read(margins: [&str; 2]) -> Option<Tag> {
        let comments = margins.iter().flat_map(|margin| margin.split("/*").skip(1));
        let items =
            comments.filter_map(|rest| rest.split("*/").next()).flat_map(|it| it.split(','));
        let mut values = BTreeMap::new();
        for (key, value) in items.filter_map(|item| item.split_once(['=', ':'])) {
            let value = decoded(value.trim().trim_matches('\''));
            values.extend((!value.is_empty()).then_some((key.trim(), value)));
        }
        let get = |key| values.get(key).cloned();
        let handler = match (get("namespaced_controller").or(get("controller")), get("action")) {
            (Some(controller), Some(action)) => Some(format!("{controller}#{action}")),
            (controller, action) => controller.or(action),
        };
        // Each statement may have a span of its own, so only the trace's id counts.
        let trace = get("traceparent").and_then(|it| it.split('-').nth(1).map(str::to_owned));
        let name = get("route").or(handler).or(get("job")).or(get("task"));
        let call = get("request_id").or(trace);
        (name.is_some() || call.is_some()).then(|| Tag { name: name.unwrap_or_default(), call })
    }
}

/// Undoes URL encoding. sqlcommenter doubles each `%` for the drivers that take it for a placeholder.
fn decoded(text: &str) -> String {
    let text = text.replace("%%", "%").replace("\\'", "'");
    percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_style_of_comment_names_its_request() {
        for (comment, name, call) in [
            ("/*db_driver='pg',route='%%2Fcart%2F%3Aid'*/", "/cart/:id", None),
            ("/*application:Shop,controller:carts,action:update*/", "carts#update", None),
            ("/* job='Mailer', traceparent='00-abc-def-01' */", "Mailer", Some("abc")),
            ("/* traceparent='00-abc-def-01' */", "", Some("abc")),
        ] {
            let tag = Tag::read(["", comment]).unwrap();
            assert_eq!((tag.name.as_str(), tag.call.as_deref()), (name, call));
        }
        assert_eq!(Tag::read(["/* a remark: no more */", "/*framework='x'*/"]), None);
    }
}
