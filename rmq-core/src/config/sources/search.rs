//! Follows locations and imports as Spring Boot does: once to learn the profiles, and again with them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Sources;
use super::files::{Found, Location};
use super::profiles::{self, Condition};
use crate::config::layer::{self, Entry, Layer};
use crate::config::placeholder::Expansion;
use crate::config::section::Section;

const DEFAULT_LOCATIONS: &str = "optional:./;optional:./config/;optional:./config/*/";
const MAX_FILES: usize = 100;

#[derive(Default)]
struct Document {
    /// `None` for the start of a search, which only imports.
    layer: Option<Layer>,
    folder: PathBuf,
    is_from_profile: bool,
    /// `None` until it has been looked at.
    condition: Option<Condition>,
    /// Groups of locations, with the key and source that name them.
    imports: Option<(String, Result<Vec<String>, String>)>,
    /// What it imports before and after the profiles are known, highest first.
    children: [Option<Vec<usize>>; 2],
}

pub(super) struct Search<'s> {
    sources: &'s Sources,
    below: Layer,
    above: Vec<Layer>,
    documents: Vec<Document>,
    /// The first so many documents start a search, highest first.
    starts: usize,
    names: Vec<String>,
    may_be_missing: bool,
    platform: Option<String>,
    profiles: Option<Vec<String>>,
    loaded: HashSet<PathBuf>,
    /// The profiles that have a file.
    matched: HashSet<String>,
    warnings: Vec<String>,
}

impl<'s> Search<'s> {
    /// The entries that are in force, and warnings.
    pub(super) fn run(
        sources: &'s Sources,
        below: Layer,
        above: Vec<Layer>,
    ) -> Result<(Vec<Entry>, Vec<String>), String> {
        let entries = layer::merge([&below].into_iter().chain(&above))?;
        let root = Section::root(&entries);
        let stated = |key: &str| {
            let section = root.at(&format!("spring.config.{key}"));
            (section.origin(), list(&root, &section))
        };
        let mut names = stated("name").1?;
        let mut starts = Vec::new();
        for key in ["location", "additional-location", "import"] {
            let (mut origin, groups) = stated(key);
            let mut groups = groups?;
            if let Some(file) = sources.variable("RMQ_CONFIG").filter(|_| key == "location") {
                // Its profiles' files may be in any format.
                names = Vec::from_iter(
                    Path::new(file)
                        .file_stem()
                        .map(|stem| stem.display().to_string()),
                );
                (origin, groups) = ("RMQ_CONFIG".into(), vec![file.into()]);
            } else if key == "location" && groups.is_empty() {
                groups.push(DEFAULT_LOCATIONS.into());
            }
            starts.extend(groups.into_iter().map(|group| Document {
                condition: Some(Condition::default()),
                imports: Some((origin.clone(), Ok(vec![group]))),
                ..Document::default()
            }));
        }
        let mut search = Search {
            may_be_missing: stated("on-not-found")
                .1?
                .concat()
                .eq_ignore_ascii_case("ignore"),
            names: if names.is_empty() {
                vec!["application".into()]
            } else {
                names
            },
            starts: starts.len(),
            documents: starts.into_iter().rev().collect(),
            platform: None,
            profiles: None,
            loaded: HashSet::new(),
            matched: HashSet::new(),
            warnings: Vec::new(),
            sources,
            below,
            above,
        };
        search.import_all()?;
        search.platform = Some(profiles::platform(
            sources,
            &layer::merge(search.layers(None))?,
        )?);
        search.import_all()?;
        let off = (0..search.documents.len()).filter(|id| !search.is_active(*id));
        if let Some(problem) = off
            .filter_map(|id| search.documents[id].condition.as_ref()?.if_off.clone())
            .next()
        {
            return Err(problem);
        }
        let active = profiles::active(&search.layers(None))?;
        search.profiles = Some(active.iter().map(|(name, _)| name.clone()).collect());
        search.import_all()?;
        for (name, _) in active
            .iter()
            .filter(|(name, is_group)| !is_group && name != "default")
        {
            let mut conditions = search
                .documents
                .iter()
                .flat_map(|document| &document.condition);
            if !search.matched.contains(name) && !conditions.any(|condition| condition.names(name))
            {
                search.warnings.push(format!(
                    "the profile {name} is active, but no file or document is for it"
                ));
            }
        }
        Ok((layer::merge(search.layers(None))?, search.warnings))
    }

    /// All documents, highest first: what one imports wins over it.
    fn order(&self, ids: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let with_children = |id: usize| {
            let children: Vec<_> = self.documents[id]
                .children
                .iter()
                .rev()
                .flatten()
                .flatten()
                .copied()
                .collect();
            self.order(children).into_iter().chain([id])
        };
        ids.into_iter().flat_map(with_children).collect()
    }

    fn is_active(&self, id: usize) -> bool {
        let holds = |condition: &Condition| {
            condition.holds(self.platform.as_deref(), self.profiles.as_deref())
        };
        self.documents[id].condition.as_ref().is_some_and(holds)
    }

    /// The layers in force, lowest first. While one document is looked at, so are it and the new ones.
    fn layers(&self, looked_at: Option<usize>) -> Vec<&Layer> {
        let is_new = |id: usize| looked_at.is_some() && self.documents[id].condition.is_none();
        let ids = self
            .order(0..self.starts)
            .into_iter()
            .rev()
            .filter(|id| self.is_active(*id) || is_new(*id));
        let files = ids.flat_map(|id| &self.documents[id].layer);
        [&self.below]
            .into_iter()
            .chain(files)
            .chain(&self.above)
            .collect()
    }

    fn import_all(&mut self) -> Result<(), String> {
        let phase = usize::from(self.profiles.is_some());
        while let Some(id) = self.order(0..self.starts).into_iter().find(|id| {
            let Document {
                condition,
                imports,
                children,
                ..
            } = &self.documents[*id];
            condition.is_none()
                || imports.is_some() && children[phase].is_none() && self.is_active(*id)
        }) {
            if self.documents[id].condition.is_none() {
                self.look_at(id)?;
                continue;
            }
            // A profile's file that one of its files imports wins over that profile's own.
            let mut children = Vec::new();
            for child in self.documents[id].children[0].clone().into_iter().flatten() {
                let mut late = self.documents[child].children[1].take().unwrap_or_default();
                let is_lifted =
                    |id: &mut usize| std::mem::take(&mut self.documents[*id].is_from_profile);
                children.extend(late.extract_if(.., is_lifted));
                self.documents[child].children[1] = Some(late);
            }
            children.extend(self.import(id)?);
            self.documents[id].children[phase] = Some(children);
        }
        Ok(())
    }

    /// Reads a document's condition and its imports.
    fn look_at(&mut self, id: usize) -> Result<(), String> {
        let entries = layer::merge(&self.documents[id].layer)?;
        let own = Section::root(&entries);
        let has_placeholder = ["spring.config", "spring.profiles"]
            .map(|key| own.at(key).any(|m| m.entry.text.contains("${")));
        let all = if has_placeholder.contains(&true) {
            layer::merge(self.layers(Some(id)))?
        } else {
            Vec::new()
        };
        let (root, imports, document) = (
            Section::root(&all),
            own.at("spring.config.import"),
            &mut self.documents[id],
        );
        document.condition = Some(Condition::read(&root, &own, document.is_from_profile)?);
        document.imports = imports
            .is_set()
            .then(|| (imports.origin(), list(&root, &imports)));
        Ok(())
    }

    /// Loads what a document imports and is not loaded yet, highest first.
    fn import(&mut self, id: usize) -> Result<Vec<usize>, String> {
        let (origin, groups) = self.documents[id]
            .imports
            .clone()
            .unwrap_or((String::new(), Ok(Vec::new())));
        let (dir, mut files) = (&self.sources.dir, Vec::<(Found, Option<&String>)>::new());
        for group in groups? {
            let profiles = self.profiles.iter().flatten().map(Some);
            for profile in [None].into_iter().chain(profiles) {
                let suffix = profile.map_or(String::new(), |name| format!("-{name}"));
                for written in group.split(';') {
                    let mut location = Location::new(written, &self.documents[id].folder);
                    if origin == "RMQ_CONFIG" && profile.is_some() {
                        location = Location::new("./", Path::new(written).parent().unwrap_or(dir));
                    }
                    let problem =
                        |what: &str| format!("{origin} names {}, which {what}", location.written);
                    let is_needed =
                        profile.is_none() && !location.is_optional && !self.may_be_missing;
                    match &location.foreign {
                        Some(prefix) => {
                            let problem = format!(
                                "{origin}: rmq cannot read `{prefix}:` locations; see App::provider"
                            );
                            if is_needed || prefix == "env" {
                                return Err(problem);
                            } else if !self.warnings.contains(&problem) {
                                self.warnings.push(problem);
                            }
                        }
                        None => match location
                            .find(dir, &self.names, &suffix)
                            .map_err(|what| problem(&what))?
                        {
                            None if is_needed => return Err(problem("does not exist")),
                            found => files
                                .extend(found.into_iter().flatten().map(|file| (file, profile))),
                        },
                    }
                }
            }
        }
        let first = self.documents.len();
        for (file, profile) in files.into_iter().rev() {
            self.matched.extend(profile.cloned());
            if !self.loaded.insert(
                dir.join(&file.path)
                    .canonicalize()
                    .unwrap_or(file.path.clone()),
            ) {
                continue;
            } else if self.loaded.len() > MAX_FILES {
                return Err(format!(
                    "{origin}: more than {MAX_FILES} files are imported"
                ));
            }
            self.documents
                .extend(file.read(dir)?.into_iter().rev().map(|layer| Document {
                    layer: Some(layer),
                    folder: file.folder.clone(),
                    is_from_profile: profile.is_some(),
                    ..Document::default()
                }));
        }
        Ok((first..self.documents.len()).collect())
    }
}

/// The items of a list, or of a value with commas.
pub(super) fn list(root: &Section, section: &Section) -> Result<Vec<String>, String> {
    let text = Expansion::new(root).value(section)?.unwrap_or_default();
    let items = text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty());
    Ok(items.map(str::to_owned).collect())
}
