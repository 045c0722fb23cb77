import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./runtime.js";

/** A self-signed certificate for 127.0.0.1, and the file that a client can trust it by. */
export function loopbackCertificate(): { key: Buffer; cert: Buffer; file: string } {
  const folder = scratchFolder();
  const [key, file] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  const leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-keyout", key, "-out", file];
  execFileSync("openssl", [...request.split(" "), ...leaf], { stdio: "ignore" });
  return { key: readFileSync(key), cert: readFileSync(file), file };
}
