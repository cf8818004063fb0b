//! Copying repodata record by record, since conda-forge's would not fit in a small server's memory.

use std::fmt;
use std::io::{self, Read, Write};

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

pub(crate) const RELATIONS: &str = "channel_relations";

/// From a relation's kind and its path to the path that the copy has, if any.
pub(crate) type Relate<'a> = &'a dyn Fn(&str, &str) -> Option<String>;
/// Whether the copy has it.
pub(crate) type Keep<'a> = &'a mut dyn FnMut(Item) -> io::Result<bool>;

/// What an index says of one file.
pub(crate) struct Item<'a> {
    pub file: &'a str,
    pub json: &'a str,
    pub section: Section,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Packages,
    /// CEP 48's.
    V3,
    /// Another map by file name, which has no records.
    Other,
}

/// The copy has no `base_url`, so that clients get the packages from this server. A file with the same layout will do too.
pub(crate) fn copy(
    json: impl Read,
    out: &mut dyn Write,
    relate: Relate,
    keep: Keep,
) -> io::Result<()> {
    let copy = MapCopy {
        level: Level::Top,
        out,
        relate,
        keep,
    };
    Ok(copy.deserialize(&mut serde_json::Deserializer::from_reader(json))?)
}

#[derive(Clone, Copy)]
enum Level<'a> {
    Top,
    /// A map for each extension.
    V3,
    /// With the extension that its keys lack, if any.
    Files(Section, Option<&'a str>),
}

struct MapCopy<'a> {
    level: Level<'a>,
    out: &'a mut dyn Write,
    relate: Relate<'a>,
    keep: Keep<'a>,
}

impl MapCopy<'_> {
    fn inner<'b>(&'b mut self, level: Level<'b>) -> MapCopy<'b> {
        MapCopy {
            level,
            out: self.out,
            relate: self.relate,
            keep: self.keep,
        }
    }

    fn write<E: Error>(&mut self, text: impl fmt::Display) -> Result<(), E> {
        write!(self.out, "{text}").map_err(E::custom)
    }

    fn copy_files<'de, M: MapAccess<'de>>(
        &mut self,
        mut map: M,
        section: Section,
        extension: Option<&str>,
    ) -> Result<(), M::Error> {
        let mut separator = "";
        while let Some((key, json)) = map.next_entry::<String, Box<RawValue>>()? {
            let whole = extension.map(|extension| format!("{key}.{extension}"));
            let item = Item {
                file: whole.as_ref().unwrap_or(&key),
                json: json.get(),
                section,
            };
            if (self.keep)(item).map_err(M::Error::custom)? {
                self.write(format_args!("{separator}{}:{json}", Json::from(key)))?;
                separator = ",";
            }
        }
        Ok(())
    }

    fn copy_sections<'de, M: MapAccess<'de>>(&mut self, mut map: M) -> Result<(), M::Error> {
        let mut separator = "";
        while let Some(key) = map.next_key::<String>()? {
            self.write(format_args!("{separator}{}:", Json::from(key.as_str())))?;
            separator = ",";
            let level = match key.as_str() {
                extension if matches!(self.level, Level::V3) => {
                    Level::Files(Section::V3, Some(extension))
                }
                "packages" | "packages.conda" => Level::Files(Section::Packages, None),
                "signatures" | "projects" => Level::Files(Section::Other, None),
                "v3" => Level::V3,
                other => {
                    let value = map.next_value::<Box<RawValue>>()?;
                    match other {
                        "info" => self.write(own_info(
                            serde_json::from_str(value.get()).map_err(M::Error::custom)?,
                            self.relate,
                        ))?,
                        // Version 2 says only that there is a `base_url`.
                        "repodata_version" if value.get() == "2" => self.write(1)?,
                        _ => self.write(value)?,
                    }
                    continue;
                }
            };
            map.next_value_seed(self.inner(level))?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for MapCopy<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for MapCopy<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E: Error>(mut self) -> Result<(), E> {
        self.write("{}")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, map: M) -> Result<(), M::Error> {
        self.write("{")?;
        match self.level {
            Level::Files(section, extension) => self.copy_files(map, section, extension)?,
            Level::Top | Level::V3 => self.copy_sections(map)?,
        }
        self.write("}")
    }
}

fn own_info(info: Option<Map<String, Json>>, relate: Relate) -> Json {
    let mut info = info.unwrap_or_default();
    info.remove("base_url");
    if let Some(Json::Object(relations)) = info.remove(RELATIONS) {
        let own = relations.into_iter().filter_map(|(kind, path)| {
            let path = relate(&kind, path.as_str()?)?;
            Some((kind, path.into()))
        });
        let own = Map::from_iter(own);
        if !own.is_empty() {
            info.insert(RELATIONS.into(), own.into());
        }
    }
    info.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn repodata_keeps_everything_but_its_places_and_what_is_left_out() {
        let mut index = json!({
            "info": {"subdir": "noarch", "base_url": "https://cdn.example/",
                     "channel_relations": {"base": "../theirs", "overrides": "../unknown"}},
            "packages": {},
            "packages.conda": {"a-1-0.conda": {"depends": ["b \"1\""]}, "b-1-0.conda": {}},
            "v3": {"conda": {"c-1-0": {"flags": []}, "e-1-0": {}}},
            "removed": ["d-1-0.conda"],
            "repodata_version": 2,
        });
        let relate = |_: &str, path: &str| (path == "../theirs").then(|| "../ours".to_owned());
        let mut out = Vec::new();
        let keep = &mut |item: Item| Ok(!["b-1-0.conda", "e-1-0.conda"].contains(&item.file));
        copy(index.to_string().as_bytes(), &mut out, &relate, keep).unwrap();
        index["packages.conda"]
            .as_object_mut()
            .unwrap()
            .remove("b-1-0.conda");
        index["v3"]["conda"]
            .as_object_mut()
            .unwrap()
            .remove("e-1-0");
        index["info"] = json!({"subdir": "noarch", "channel_relations": {"base": "../ours"}});
        index["repodata_version"] = 1.into();
        assert_eq!(serde_json::from_slice::<Json>(&out).unwrap(), index);
    }
}
