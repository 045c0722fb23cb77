;; An Extism plug-in that gives back its input. Like a real one, it copies that into its own memory and out again.
(module
  (import "extism:host/env" "input_length" (func $input_length (result i64)))
  (import "extism:host/env" "input_load_u8" (func $input_load_u8 (param i64) (result i32)))
  (import "extism:host/env" "input_load_u64" (func $input_load_u64 (param i64) (result i64)))
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "store_u8" (func $store_u8 (param i64 i32)))
  (import "extism:host/env" "store_u64" (func $store_u64 (param i64 i64)))
  (import "extism:host/env" "output_set" (func $output_set (param i64 i64)))
  ;; A Rust guest starts with 17 pages, which makes a fresh plug-in several times slower.
  (memory (export "memory") 1)

  (func (export "echo") (result i32) (local $length i64) (local $output i64) (local $at i64) (local $own i32)
    (local.set $length (call $input_length))
    (local.set $output (call $alloc (local.get $length)))
    (loop $copy
      (local.set $own (i32.wrap_i64 (local.get $at)))
      (if (i64.le_u (i64.add (local.get $at) (i64.const 8)) (local.get $length))
        (then
          (i64.store (local.get $own) (call $input_load_u64 (local.get $at)))
          (call $store_u64 (i64.add (local.get $output) (local.get $at)) (i64.load (local.get $own)))
          (local.set $at (i64.add (local.get $at) (i64.const 8)))
          (br $copy)))
      (if (i64.lt_u (local.get $at) (local.get $length))
        (then
          (i32.store8 (local.get $own) (call $input_load_u8 (local.get $at)))
          (call $store_u8 (i64.add (local.get $output) (local.get $at)) (i32.load8_u (local.get $own)))
          (local.set $at (i64.add (local.get $at) (i64.const 1)))
          (br $copy))))
    (call $output_set (local.get $output) (local.get $length))
    (i32.const 0)))
