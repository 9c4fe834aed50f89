//! Cargo keeps the layers in order. This does the same for the modules inside a layer.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(folder) => folder.map(|file| source_of(&file.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// The names that follow `crate::` in each top-level module.
fn imports(layer: &str) -> Imports {
    let modules = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(layer).join("src"));
    let module = |path: &Path| {
        let source = source_of(path);
        let names = source.split("crate::").skip(1);
        let names = names.filter_map(|rest| rest.split([':', ';']).next().map(str::to_owned));
        (path.file_stem().unwrap().to_string_lossy().into_owned(), names.collect())
    };
    modules.unwrap().map(|file| module(&file.unwrap().path())).collect()
}

/// Takes away modules that import none of the rest, until only cycles and their users are left.
fn in_cycles(mut imports: Imports) -> Vec<String> {
    loop {
        let left: Vec<_> = imports.keys().cloned().collect();
        imports.retain(|own, used| used.iter().any(|name| name != own && left.contains(name)));
        if imports.len() == left.len() {
            return left;
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    for layer in ["runtime", "admin"] {
        assert_eq!(in_cycles(imports(layer)), [""; 0], "in {layer}");
    }
}

#[test]
fn a_cycle_is_found() {
    let mut imports = imports("runtime");
    imports.get_mut("lifecycle").unwrap().insert("run".to_owned());
    assert!(in_cycles(imports).contains(&"lifecycle".to_owned()));
}
