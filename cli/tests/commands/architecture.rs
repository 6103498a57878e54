//! Imports point one way, as `docs/architecture.md` says, and the docs' links lead somewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The crates in the order of the page's table.
fn crates() -> Vec<String> {
    let page = read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.split_once("| crate |").unwrap().1.split("\n\n").next().unwrap();
    table.lines().skip(2).map(|row| row.split('`').nth(1).unwrap().to_owned()).collect()
}

fn files(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(move |path| path.extension().is_some_and(|own| own == extension))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that follow `prefix` in the code: one, or all those of a `{…}` list.
fn names_after<'c>(code: &'c str, prefix: &str) -> Vec<&'c str> {
    let names = |rest: &'c str| match rest.strip_prefix('{') {
        Some(list) => words(list.split(';').next().unwrap()).collect(),
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

/// For each top-level module of the crate, the others that it imports.
fn imports(krate: &str) -> BTreeMap<String, BTreeSet<String>> {
    let source = root().join(krate).join("src");
    let lib = read_to_string(source.join("lib.rs")).unwrap();
    // What lib.rs re-exports belongs to the module that it comes from.
    let mut owners = BTreeMap::new();
    for export in lib.split("\npub use ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        owners.extend(words(export).zip(std::iter::repeat(words(export).next().unwrap())));
    }
    // A function may have the name of a module.
    owners.retain(|name, _| !source.join(name).is_dir());
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files(&source, "rs") {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let path: Vec<_> =
            path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let text = read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        let names = ["crate::", &"super::".repeat(path.len())].map(|root| names_after(&code, root));
        let modules = names.concat().into_iter().map(|name| *owners.get(name).unwrap_or(&name));
        let others = modules.filter(|module| *module != path[0]).map(str::to_owned);
        imports.entry(path[0].to_owned()).or_default().extend(others);
    }
    imports
}

/// Takes away the modules that import none that is left. What remains is on a circle, or above one.
fn tangled(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let left: Vec<String> = imports.keys().cloned().collect();
        imports.retain(|_, imported| left.iter().any(|module| imported.contains(module)));
        if imports.len() == left.len() {
            return left;
        }
    }
}

#[test]
fn no_two_modules_of_a_crate_import_each_other() {
    for krate in crates() {
        assert_eq!(tangled(imports(&krate)), [""; 0], "in {krate}");
    }
}

#[test]
fn a_circle_of_imports_would_be_found() {
    let mut imports = imports("checker");
    assert!(imports["search"].contains("schedule"));
    imports.get_mut("schedule").unwrap().insert("search".into());
    assert!(tangled(imports).contains(&"schedule".to_owned()));
}

#[test]
fn the_table_has_each_crate_below_those_that_it_uses() {
    let crates = crates();
    let workspace = read_to_string(root().join("Cargo.toml")).unwrap();
    let members = workspace.split_once("\nmembers = [").unwrap().1.split(']').next().unwrap();
    assert_eq!(BTreeSet::from_iter(words(members)), crates.iter().map(String::as_str).collect());
    for (at, krate) in crates.iter().enumerate() {
        let manifest = read_to_string(root().join(krate).join("Cargo.toml")).unwrap();
        let for_users = manifest.split("[dev-dependencies]").next().unwrap();
        for used in names_after(for_users, "\nsimdb-") {
            assert!(crates[..at].iter().any(|above| above == used), "{krate} uses {used}");
        }
    }
}

#[test]
fn each_link_in_the_docs_leads_to_a_file() {
    for page in files(&root().join("docs"), "md").chain([root().join("README.md")]) {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(
                page.with_file_name("").join(link).exists(),
                "{} links to {link}",
                page.display()
            );
        }
    }
}
