//! A second waPC host, independent of the product's, that counts instructions. The count is the
//! same on every run and every machine.

use podfence_policy::{AssumedRights, Authorizer, Right, kubernetes::User};
use serde_json::{Value, json};
use wasmtime::{Caller, Config, Engine, Extern, InstancePre, Linker, Module, Store, Val};

/// The instructions that the module may spend on a typical Pod.
pub const TYPICAL_BUDGET: u64 = 750_000;

const TANK: u64 = 20_000_000_000;

#[derive(Clone)]
pub struct Meter {
    pub module: Module,
    template: InstancePre<Call>,
    rights: AssumedRights,
}

#[derive(Default)]
struct Call {
    operation: String,
    payload: Vec<u8>,
    namespace: Vec<u8>,
    rights: AssumedRights,
    /// What the last host call gave.
    host_response: Vec<u8>,
    reply: Vec<u8>,
    lookups: usize,
}

pub struct Measured {
    pub reply: Value,
    pub instructions: u64,
    pub memory: usize,
    pub lookups: usize,
}

impl Default for Meter {
    fn default() -> Self {
        let engine = Engine::new(Config::new().consume_fuel(true)).expect("an engine");
        let module = Module::from_file(&engine, crate::module()).expect("a valid module");
        let mut linker = Linker::new(&engine);
        for import in module.imports().filter(|import| import.module() == "wapc") {
            let (name, signature) = (import.name().to_owned(), import.ty().unwrap_func().clone());
            let function = move |caller: Caller<Call>, args: &[Val], results: &mut [Val]| {
                results.fill(Val::I32(answer(&name, caller, args) as i32));
                Ok(())
            };
            linker.func_new("wapc", import.name(), signature, function).expect("a new import");
        }
        let template = linker.instantiate_pre(&module).expect("only wapc imports");
        Self { module, template, rights: AssumedRights::default() }
    }
}

fn answer(import: &str, mut caller: Caller<Call>, args: &[Val]) -> usize {
    let memory = caller.get_export("memory").and_then(Extern::into_memory).expect("a memory");
    let (memory, call) = memory.data_and_store_mut(&mut caller);
    let arg = |index: usize| args[index].unwrap_i32() as u32 as usize;
    let mut write = |at: usize, bytes: &[u8]| memory[at..at + bytes.len()].copy_from_slice(bytes);
    match import {
        "__guest_request" => {
            write(arg(0), call.operation.as_bytes());
            write(arg(1), &call.payload);
        }
        "__host_response" => write(arg(0), &call.host_response),
        "__guest_response" => call.reply = memory[arg(0)..arg(0) + arg(1)].to_vec(),
        "__host_response_len" => return call.host_response.len(),
        "__host_call" => {
            let (operation, question) = (&memory[arg(4)..][..arg(5)], &memory[arg(6)..][..arg(7)]);
            call.host_response =
                if operation == b"can_i" { can_i(question, call.rights) } else { call.namespace.clone() };
            call.lookups += 1;
            return 1;
        }
        _ => {}
    }
    0
}

fn can_i(question: &[u8], rights: AssumedRights) -> Vec<u8> {
    let question: Value = serde_json::from_slice(question).expect("a JSON question");
    let asked = &question["subject_access_review"]["resource_attributes"];
    let is_asked = |right: &Right| asked["verb"] == right.verb && asked["resource"] == right.resource;
    let right = Right::ALL.into_iter().find(is_asked).expect("a right of a guard");
    json!({"allowed": rights.allows(&User::default(), right) == Ok(true)}).to_string().into()
}

impl Meter {
    /// Answers the module's questions to the authorizer with these.
    pub fn with_rights(&self, rights: AssumedRights) -> Self {
        Self { rights, ..self.clone() }
    }

    /// On a fresh instance. Panics on a trap or a guest error.
    pub fn call(&self, operation: &str, payload: &[u8], namespace: &[u8]) -> Measured {
        let call = Call {
            operation: operation.into(),
            payload: payload.into(),
            namespace: namespace.into(),
            rights: self.rights,
            ..Call::default()
        };
        let mut store = Store::new(self.module.engine(), call);
        let mut run = || {
            store.set_fuel(TANK)?;
            let instance = self.template.instantiate(&mut store)?;
            instance.get_typed_func::<(), ()>(&mut store, "wapc_init")?.call(&mut store, ())?;
            let lengths = (operation.len() as i32, payload.len() as i32);
            let status = instance.get_typed_func::<_, i32>(&mut store, "__guest_call")?.call(&mut store, lengths)?;
            assert_eq!(status, 1, "a guest error");
            let memory = instance.get_memory(&mut store, "memory").expect("a memory").data_size(&store);
            wasmtime::Result::<_>::Ok((TANK - store.get_fuel()?, memory))
        };
        let (instructions, memory) = run().expect("no trap");
        let call = store.into_data();
        let reply = podfence_model::json::parse(&String::from_utf8(call.reply).expect("UTF-8"));
        Measured { reply: reply.expect("a JSON reply"), instructions, memory, lookups: call.lookups }
    }

    pub fn validate(&self, request: &Value, settings: &Value, namespace: &Value) -> Measured {
        let payload = json!({"request": request, "settings": settings}).to_string();
        self.call("validate", payload.as_bytes(), namespace.to_string().as_bytes())
    }
}
