//! Estimates, from a component's bytes, the longest step of its compilation that can't be interrupted.
//!
//! A few kilobytes can take hours and gigabytes in one such step, so those are refused before the compiler sees them.
//! The rates were fitted to the components in `__test__/support/wasm-bytes.ts`.

use std::sync::atomic::{AtomicBool, Ordering};

use wasmparser::{
    ComponentAlias, ComponentExternalKind, ComponentInstance, ComponentOuterAliasKind, ComponentTypeRef, Encoding,
    FuncValidator, FunctionBody, Operator, Parser, Payload, ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

/// The compiler lays out the starting contents of each memory and table, which can be megabytes for a few bytes of
/// code. A tool that can be linked has fewer than these.
const USUAL_MEMORIES: f64 = 16.0;
const USUAL_TABLES: f64 = 64.0;
const MS_PER_FURTHER_MEMORY_OR_TABLE: f64 = 2000.0;
/// Each instance of a component is written out in full, with those inside it.
const INLINED_BYTES_PER_MS: f64 = 1000.0;

/// What is too costly, as the rest of "it has …". An invalid component passes, for the compiler to say what is wrong.
pub(super) fn too_costly(bytes: &[u8], limit_ms: u64, stop: &AtomicBool) -> Option<&'static str> {
    scan(bytes, limit_ms as f64, stop).ok().flatten()
}

fn scan(bytes: &[u8], limit_ms: f64, stop: &AtomicBool) -> wasmparser::Result<Option<&'static str>> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let mut structure = Structure::default();
    let mut allocations = Default::default();
    for payload in Parser::new(0).parse_all(bytes).take_while(|_| !stop.load(Ordering::Relaxed)) {
        let payload = payload?;
        if let ValidPayload::Func(function, body) = validator.payload(&payload)? {
            let mut function = function.into_validator(allocations);
            if is_function_too_costly(&mut function, &body, limit_ms)? {
                return Ok(Some("a function that is too large or too intricate"));
            }
            allocations = function.into_allocations();
        }
        structure.read(payload)?;
        if structure.ms() > limit_ms {
            return Ok(Some("too many instances, memories or tables"));
        }
    }
    Ok(None)
}

#[derive(Default)]
struct Function {
    bytes: f64,
    /// The values that may be live at each branch and call, added up.
    live_values: f64,
    /// The square of the number of loops around each branch, added up.
    nesting: f64,
    /// The locals that each block may have changed, added up. Each costs the compiler about a kilobyte.
    merges: f64,
    /// The same for loops alone, each times the number of loops around it.
    carried: f64,
}

impl Function {
    fn ms(&self) -> f64 {
        let size = (self.bytes / 8192.0).powi(2) + (self.merges / 1e4).powi(2);
        size + self.live_values * self.live_values.sqrt() / 5e6 + self.nesting / 3e5 + self.carried / 1.1e4
    }
}

fn is_function_too_costly(
    validator: &mut FuncValidator<ValidatorResources>,
    body: &FunctionBody<'_>,
    limit_ms: f64,
) -> wasmparser::Result<bool> {
    validator.read_locals(&mut body.get_binary_reader())?;
    let locals = f64::from(validator.len_locals());
    let mut function = Function { bytes: body.range().len() as f64, ..Function::default() };
    // Of each open block: whether it is a loop, and how many assignments came before it.
    let mut blocks = Vec::new();
    let (mut loops, mut assignments) = (0.0_f64, 0.0_f64);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        let before = validator.operand_stack_height();
        validator.op(offset, &operator)?;
        let (operands, depth) =
            (f64::from(validator.operand_stack_height().max(before)), validator.control_stack_height());
        let branches = match operator {
            Operator::LocalSet { .. } | Operator::LocalTee { .. } => {
                assignments += 1.0;
                continue;
            }
            Operator::Block { .. } | Operator::TryTable { .. } | Operator::If { .. } | Operator::Loop { .. } => {
                let is_loop = matches!(operator, Operator::Loop { .. });
                blocks.push((is_loop, assignments));
                loops += f64::from(is_loop);
                u32::from(!matches!(operator, Operator::Block { .. }))
            }
            Operator::End => {
                let (is_loop, earlier) = blocks.pop().unwrap_or((false, assignments));
                let changed = locals.min(assignments - earlier);
                function.merges += changed;
                function.carried += f64::from(is_loop) * loops * changed;
                loops -= f64::from(is_loop);
                0
            }
            Operator::BrIf { .. } | Operator::BrOnNull { .. } | Operator::BrOnNonNull { .. } => 1,
            Operator::BrTable { targets } => targets.len().min(depth) + 1,
            Operator::Br { .. } | Operator::Call { .. } | Operator::CallIndirect { .. } | Operator::CallRef { .. } => 0,
            _ => continue,
        };
        let branches = f64::from(branches);
        function.live_values += operands + branches * (locals + operands);
        function.nesting += branches * loops * loops;
        if function.ms() > limit_ms {
            return Ok(true);
        }
    }
    Ok(function.ms() > limit_ms)
}

#[derive(Default)]
struct Structure {
    /// The components that are being read, outermost first.
    open: Vec<Nested>,
    is_in_module: bool,
    memories: f64,
    tables: f64,
    /// Of the module with the most imports, which any core instance may be of.
    most_import_bytes: f64,
}

#[derive(Default)]
struct Nested {
    inlined_bytes: f64,
    /// The `inlined_bytes` of each component in its index space. One that is passed in could be any, so has no bound.
    components: Vec<f64>,
}

impl Structure {
    fn ms(&self) -> f64 {
        let further = (self.memories - USUAL_MEMORIES).max(0.0) + (self.tables - USUAL_TABLES).max(0.0);
        let inlined_bytes = self.open.first().map_or(0.0, |outermost| outermost.inlined_bytes);
        further * MS_PER_FURTHER_MEMORY_OR_TABLE + inlined_bytes / INLINED_BYTES_PER_MS
    }

    fn read(&mut self, payload: Payload<'_>) -> wasmparser::Result<()> {
        match payload {
            Payload::Version { encoding: Encoding::Module, .. } => self.is_in_module = true,
            Payload::Version { encoding: Encoding::Component, .. } => self.open.push(Nested::default()),
            Payload::End(_) if self.is_in_module => self.is_in_module = false,
            Payload::End(_) => {
                let ended = self.open.pop().unwrap_or_default();
                if let Some(outer) = self.open.last_mut() {
                    outer.components.push(ended.inlined_bytes);
                }
            }
            Payload::MemorySection(memories) => self.memories += f64::from(memories.count()),
            Payload::TableSection(tables) => self.tables += f64::from(tables.count()),
            Payload::ImportSection(imports) => {
                self.most_import_bytes = self.most_import_bytes.max(imports.range().len() as f64);
            }
            Payload::CustomSection(_) => {}
            _ if self.is_in_module => {}
            payload => self.read_component_section(payload)?,
        }
        Ok(())
    }

    fn read_component_section(&mut self, payload: Payload<'_>) -> wasmparser::Result<()> {
        const UNBOUNDED: f64 = f64::INFINITY;
        let Some((current, outer)) = self.open.split_last_mut() else { return Ok(()) };
        let size_of = |owner: &Nested, index: u32| owner.components.get(index as usize).copied().unwrap_or(UNBOUNDED);
        // Modules and components are compiled once, however many instances they have.
        let is_definition = matches!(payload, Payload::ModuleSection { .. } | Payload::ComponentSection { .. });
        current.inlined_bytes +=
            payload.as_section().filter(|_| !is_definition).map_or(8, |(_, range)| range.len()) as f64;
        match payload {
            Payload::InstanceSection(instances) => {
                current.inlined_bytes += f64::from(instances.count()) * self.most_import_bytes / 64.0;
            }
            // It may be the type of a module that is imported, as shared code is.
            Payload::CoreTypeSection(types) => {
                self.most_import_bytes = self.most_import_bytes.max(types.range().len() as f64);
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    if let ComponentInstance::Instantiate { component_index, .. } = instance? {
                        current.inlined_bytes += size_of(current, component_index);
                    }
                }
            }
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    if let ComponentTypeRef::Component(_) = import?.ty {
                        current.components.push(UNBOUNDED);
                    }
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    if export.kind == ComponentExternalKind::Component {
                        current.components.push(size_of(current, export.index));
                    }
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    let size = match alias? {
                        ComponentAlias::InstanceExport { kind: ComponentExternalKind::Component, .. } => UNBOUNDED,
                        ComponentAlias::Outer { kind: ComponentOuterAliasKind::Component, count, index } => {
                            let owner = [&*current].into_iter().chain(outer.iter().rev()).nth(count as usize);
                            owner.map_or(UNBOUNDED, |owner| size_of(owner, index))
                        }
                        _ => continue,
                    };
                    current.components.push(size);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
