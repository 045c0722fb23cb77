;; Makes the file `sparse`, in its first folder, 1 MiB long in the way that its input names: { "how": "set-size" },
;; "write", "positioned-stream" or "append". With "terabyte" it sets a far greater size.
;;
;; Build it with: wasm-tools parse guests/sparse.wat -o guests/sparse.wasm
(component
  (import "brain:tool/types@0.2.0" (instance $brain
    (type $i (record (field "input-json" string) (field "configuration-json" string) (field "deadline-at-ms" u64)))
    (export "invocation" (type (eq $i)))
    (type $e (record (field "code" string) (field "message" string)))
    (export "tool-error" (type (eq $e)))))
  (alias export $brain "invocation" (type $invocation))
  (alias export $brain "tool-error" (type $tool-error))

  (import "wasi:io/error@0.2.0" (instance $io (export "error" (type (sub resource)))))
  (alias export $io "error" (type $io-error))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "error" (type $error (eq $io-error)))
    (export "output-stream" (type $stream (sub resource)))
    (type $failure (variant (case "last-operation-failed" (own $error)) (case "closed")))
    (export "stream-error" (type $stream-error (eq $failure)))
    (export "[method]output-stream.blocking-write-zeroes-and-flush"
      (func (param "self" (borrow $stream)) (param "len" u64) (result (result (error $stream-error)))))))
  (alias export $streams "output-stream" (type $output-stream))

  (import "wasi:filesystem/types@0.2.0" (instance $files
    (export "output-stream" (type $stream (eq $output-stream)))
    (export "descriptor" (type $fd (sub resource)))
    (type $codes (enum "access" "would-block" "already" "bad-descriptor" "busy" "deadlock" "quota" "exist"
      "file-too-large" "illegal-byte-sequence" "in-progress" "interrupted" "invalid" "io" "is-directory" "loop"
      "too-many-links" "message-size" "name-too-long" "no-device" "no-entry" "no-lock" "insufficient-memory"
      "insufficient-space" "not-directory" "not-empty" "not-recoverable" "unsupported" "no-tty" "no-such-device"
      "overflow" "not-permitted" "pipe" "read-only" "invalid-seek" "text-file-busy" "cross-device"))
    (export "error-code" (type $code (eq $codes)))
    (type $p (flags "symlink-follow"))
    (export "path-flags" (type $path-flags (eq $p)))
    (type $o (flags "create" "directory" "exclusive" "truncate"))
    (export "open-flags" (type $open-flags (eq $o)))
    (type $d (flags "read" "write" "file-integrity-sync" "data-integrity-sync" "requested-write-sync" "mutate-directory"))
    (export "descriptor-flags" (type $fd-flags (eq $d)))
    (export "[method]descriptor.open-at"
      (func (param "self" (borrow $fd)) (param "path-flags" $path-flags) (param "path" string)
        (param "open-flags" $open-flags) (param "flags" $fd-flags) (result (result (own $fd) (error $code)))))
    (export "[method]descriptor.set-size"
      (func (param "self" (borrow $fd)) (param "size" u64) (result (result (error $code)))))
    (export "[method]descriptor.write"
      (func (param "self" (borrow $fd)) (param "buffer" (list u8)) (param "offset" u64) (result (result u64 (error $code)))))
    (export "[method]descriptor.write-via-stream"
      (func (param "self" (borrow $fd)) (param "offset" u64) (result (result (own $stream) (error $code)))))
    (export "[method]descriptor.append-via-stream"
      (func (param "self" (borrow $fd)) (result (result (own $stream) (error $code)))))))
  (alias export $files "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (export "descriptor" (type $fd (eq $descriptor)))
    (export "get-directories" (func (result (list (tuple (own $fd) string)))))))

  (core module $heap
    (memory (export "memory") 1)
    (global $next (mut i32) (i32.const 1024))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $next)
      (global.set $next (i32.add (global.get $next) (i32.const 1024)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $folders (canon lower (func $preopens "get-directories") (memory $memory) (realloc $realloc)))
  (core func $open (canon lower (func $files "[method]descriptor.open-at") (memory $memory)))
  (core func $set-size (canon lower (func $files "[method]descriptor.set-size") (memory $memory)))
  (core func $write (canon lower (func $files "[method]descriptor.write") (memory $memory)))
  (core func $stream (canon lower (func $files "[method]descriptor.write-via-stream") (memory $memory)))
  (core func $append (canon lower (func $files "[method]descriptor.append-via-stream") (memory $memory)))
  (core func $zeroes
    (canon lower (func $streams "[method]output-stream.blocking-write-zeroes-and-flush") (memory $memory)))

  ;; The host's answers go to address 0, so a handle is at 4.
  (core module $main
    (import "host" "memory" (memory 1))
    (import "host" "folders" (func $folders (param i32)))
    (import "host" "open" (func $open (param i32 i32 i32 i32 i32 i32 i32)))
    (import "host" "set-size" (func $set-size (param i32 i64 i32)))
    (import "host" "write" (func $write (param i32 i32 i32 i64 i32)))
    (import "host" "stream" (func $stream (param i32 i64 i32)))
    (import "host" "append" (func $append (param i32 i32)))
    (import "host" "zeroes" (func $zeroes (param i32 i64 i32)))
    (data (i32.const 64) "sparse")
    (data (i32.const 72) "null")
    ;; ok("null")
    (data (i32.const 80) "\00\00\00\00\48\00\00\00\04\00\00\00")
    (func (export "run") (param $input i32) (param i32 i32 i32 i64) (result i32)
      (local $how i32) (local $file i32) (local $stream i32) (local $turns i32)
      ;; The first letter after {"how":"
      (local.set $how (i32.load8_u offset=8 (local.get $input)))
      (call $folders (i32.const 0))
      (call $open (i32.load (i32.load (i32.const 0))) (i32.const 0) (i32.const 64) (i32.const 6)
        (i32.const 1) (i32.const 2) (i32.const 0))
      (local.set $file (i32.load (i32.const 4)))
      (if (i32.eq (local.get $how) (i32.const 0x73))
        (then (call $set-size (local.get $file) (i64.const 0x100000) (i32.const 0))))
      (if (i32.eq (local.get $how) (i32.const 0x74))
        (then (call $set-size (local.get $file) (i64.const 0x100_0000_0000) (i32.const 0))))
      (if (i32.eq (local.get $how) (i32.const 0x77))
        (then (call $write (local.get $file) (i32.const 64) (i32.const 1) (i64.const 0xfffff) (i32.const 0))))
      (if (i32.eq (local.get $how) (i32.const 0x70))
        (then
          (call $stream (local.get $file) (i64.const 0xfffff) (i32.const 0))
          (call $zeroes (i32.load (i32.const 4)) (i64.const 1) (i32.const 0))))
      (if (i32.eq (local.get $how) (i32.const 0x61))
        (then
          (call $append (local.get $file) (i32.const 0))
          (local.set $stream (i32.load (i32.const 4)))
          (loop $again
            (call $zeroes (local.get $stream) (i64.const 4096) (i32.const 0))
            (local.set $turns (i32.add (local.get $turns) (i32.const 1)))
            (br_if $again (i32.lt_u (local.get $turns) (i32.const 256))))))
      (i32.const 80)))
  (core instance $main (instantiate $main (with "host" (instance
    (export "memory" (memory $memory))
    (export "folders" (func $folders))
    (export "open" (func $open))
    (export "set-size" (func $set-size))
    (export "write" (func $write))
    (export "stream" (func $stream))
    (export "append" (func $append))
    (export "zeroes" (func $zeroes))))))
  (func (export "run") (param "input" $invocation) (result (result string (error $tool-error)))
    (canon lift (core func $main "run") (memory $memory) (realloc $realloc))))
