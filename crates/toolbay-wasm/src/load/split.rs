//! Takes the code out of a component that shares it with others, so that it is compiled once for all of them.
//!
//! Every JavaScript snapshot has the engine's code, and differs only in its memory. But wasmtime compiles a core module
//! as a whole, data and all. So the module becomes two: the code, which imports its memory, and the memory with its
//! data. The component keeps the second, and imports the first.
//!
//! Anyone's component can ask for this, and it comes before validation and the limits on compiling. So it must take
//! little time and memory, whatever the bytes are.

use std::convert::Infallible;

use wasm_encoder::{
    Component, ComponentAliasSection, ComponentImportSection, ComponentSectionId, ComponentTypeRef, CoreTypeSection,
    EntityType, ExportKind, ExportSection, ImportSection, InstanceSection, MemoryType, Module, ModuleArg,
    ModuleSection, ModuleType, RawSection, SectionId,
    reencode::{self, Reencode, ReencodeComponent, RoundtripReencoder},
};
use wasmparser::{BinaryReader, ExternalKind, FromReader, Imports, Instance, SectionLimited, TypeRef};

use super::source::{Digest, digest_of};
use crate::sections::sections;

/// The name of a custom section, by which a component's first core module asks for this.
const MARKER: &str = "toolbay:shared-code";
/// The code is imported by this and its digest.
pub(super) const IMPORT_PREFIX: &str = "shared-code-x";

/// For a section whose items are read. The engine's are a few kilobytes.
const MOST_SECTION_BYTES: usize = 64 * 1024;

const MEMORY_MODULE: &str = "toolbay:memory";
const MEMORY_NAME: &str = "memory";
const ANY_MEMORY: MemoryType =
    MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None };

pub(super) struct Split {
    /// A core module.
    pub(super) code: Vec<u8>,
    pub(super) digest: Digest,
    /// A component that imports it.
    pub(super) rest: Vec<u8>,
}

/// Gives nothing for a component that doesn't ask to be split, or can't be. The parts are still to be validated.
pub(super) fn split(component: &[u8]) -> Option<Split> {
    const MODULE: u8 = ComponentSectionId::CoreModule as u8;
    const INSTANCES: u8 = ComponentSectionId::CoreInstance as u8;
    const ALIASES: u8 = ComponentSectionId::Alias as u8;

    let outer = sections(component)?;
    let first_module = outer.iter().position(|section| section.id == MODULE)?;
    let inner = sections(outer[first_module].data).filter(|inner| inner.iter().any(is_marker))?;
    let (code, memory) = divide(&inner)?;
    let digest = digest_of(&code);

    let mut rest = Component::new();
    let mut types = CoreTypeSection::new();
    types.ty().module(&type_of(&sections(&code)?)?);
    rest.section(&types);
    rest.section(
        ComponentImportSection::new().import(&*format!("{IMPORT_PREFIX}{digest}"), ComponentTypeRef::Module(0)),
    );
    rest.section(&ModuleSection(&memory));
    rest.section(InstanceSection::new().instantiate(1, [] as [(&str, ModuleArg); 0]));
    for (_, section) in outer.iter().enumerate().filter(|(index, _)| *index != first_module) {
        match section.id {
            INSTANCES => {
                let mut instances = InstanceSection::new();
                Renumber.parse_instance_section(&mut instances, items(section)?).ok()?;
                rest.section(&instances)
            }
            ALIASES => {
                let mut aliases = ComponentAliasSection::new();
                Renumber.parse_component_alias_section(&mut aliases, items(section)?).ok()?;
                rest.section(&aliases)
            }
            _ => rest.section(section),
        };
    }
    Some(Split { code, digest, rest: rest.finish() })
}

fn is_marker(section: &RawSection<'_>) -> bool {
    section.id == SectionId::Custom as u8 && BinaryReader::new(section.data, 0).read_string().is_ok_and(|n| n == MARKER)
}

fn items<'a, T>(section: &RawSection<'a>) -> Option<SectionLimited<'a, T>> {
    SectionLimited::new(BinaryReader::new(section.data, 0)).ok().filter(|_| section.data.len() <= MOST_SECTION_BYTES)
}

fn find<'a, 'b>(module: &'b [RawSection<'a>], id: SectionId) -> Option<&'b RawSection<'a>> {
    module.iter().find(|section| section.id == id as u8)
}

fn all<'a, T: FromReader<'a>>(module: &[RawSection<'a>], id: SectionId) -> Option<Vec<T>> {
    items(find(module, id)?)?.into_iter().collect::<Result<_, _>>().ok()
}

/// Gives the code and the memory.
fn divide(module: &[RawSection<'_>]) -> Option<(Vec<u8>, Module)> {
    let mut code = Module::new();
    for section in module {
        if section.id == SectionId::Import as u8 {
            let mut imports = ImportSection::new();
            RoundtripReencoder.parse_import_section(&mut imports, items(section)?).ok()?;
            code.section(imports.import(MEMORY_MODULE, MEMORY_NAME, ANY_MEMORY));
        } else if section.id != SectionId::Memory as u8 && section.id != SectionId::Data as u8 {
            code.section(section);
        }
    }
    let mut memory = Module::new();
    memory.section(find(module, SectionId::Memory)?);
    memory.section(ExportSection::new().export(MEMORY_NAME, ExportKind::Memory, 0));
    memory.section(find(module, SectionId::Data)?);
    Some((code.finish(), memory))
}

/// For a module that imports and exports only functions and its memory.
fn type_of(module: &[RawSection<'_>]) -> Option<ModuleType> {
    let mut described = ModuleType::new();
    for group in all(module, SectionId::Type)? {
        RoundtripReencoder.parse_recursive_type_group(described.ty(), group).ok()?;
    }
    let mut functions = Vec::new();
    for group in all(module, SectionId::Import)? {
        // A compact group has its module's name once, which would be written out for each of its imports.
        let Imports::Single(_, import) = group else { return None };
        functions.extend(if let TypeRef::Func(index) = import.ty { Some(index) } else { None });
        described.import(import.module, import.name, RoundtripReencoder.entity_type(import.ty).ok()?);
    }
    functions.extend(all::<u32>(module, SectionId::Function)?);
    for export in all::<wasmparser::Export<'_>>(module, SectionId::Export)? {
        let kind = match export.kind {
            ExternalKind::Func => EntityType::Function(*functions.get(export.index as usize)?),
            ExternalKind::Memory => EntityType::Memory(ANY_MEMORY),
            _ => return None,
        };
        described.export(export.name, kind);
    }
    Some(described)
}

/// The memory comes in as module 1 and core instance 0, which the code's instance is given.
struct Renumber;

impl Reencode for Renumber {
    type Error = Infallible;
}

impl ReencodeComponent for Renumber {
    fn module_index(&mut self, index: u32) -> u32 {
        index.saturating_add((index > 0).into())
    }

    fn instance_index(&mut self, index: u32) -> u32 {
        index.saturating_add(1)
    }

    fn parse_instance(&mut self, section: &mut InstanceSection, instance: Instance<'_>) -> Result<(), reencode::Error> {
        let Instance::Instantiate { module_index: 0, args } = instance else {
            return reencode::component_utils::parse_instance(self, section, instance);
        };
        let given = args.iter().map(|arg| (arg.name, self.instance_index(arg.index))).chain([(MEMORY_MODULE, 0)]);
        section.instantiate(0, given.map(|(name, index)| (name, ModuleArg::Instance(index))).collect::<Vec<_>>());
        Ok(())
    }
}
