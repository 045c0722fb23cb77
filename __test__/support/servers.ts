/** Real servers for tests, each on loopback with its data in a temporary folder. `.ci/install-servers` installs them. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { skipsWithout } from "./skipping.mjs";

const run = promisify(execFile);
const HOST = "127.0.0.1";
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "toolbay");
const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

/** A time-out for the hook that starts a server. */
export const START_MS = 120_000;

export interface Server {
  url: string;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

export interface Restartable extends Server {
  /** Ends the server as a crash would, and keeps its data. */
  down(): Promise<void>;
  /** Starts it on the same port and data, unless it is running. */
  up(): Promise<void>;
  restart(): Promise<void>;
}

export interface PostgresServer extends Restartable {
  /** Its data directory. */
  data: string;
}

export interface S3Server extends Server {
  bucket: string;
  /** The `AWS_*` variables that lead to it. */
  env: Record<string, string>;
  /** The keys in the bucket. */
  keys(): Promise<string[]>;
  put(key: string, body: string): Promise<void>;
}

const PROGRAMS = {
  postgresql: "initdb",
  pgbouncer: "pgbouncer",
  mysql: "mysqld",
  seaweedfs: "weed",
  python: "python3",
  node24: "node",
  npm10: "npm",
  pnpm: "pnpm",
  bun: "bun",
  deno: "deno",
  nextjs: "next",
};
type Package = keyof typeof PROGRAMS;
const FROM_NPM: readonly Package[] = ["npm10", "pnpm", "bun", "deno", "nextjs"];

function find(name: Package): string | undefined {
  // Those on the PATH may be of any version.
  if (name === "node24") return [join(CACHE, name, "bin", "node")].find(existsSync);
  if (FROM_NPM.includes(name)) return [join(CACHE, name, "node_modules/.bin", PROGRAMS[name])].find(existsSync);
  const debian = "/usr/lib/postgresql";
  const folders = [
    join(CACHE, name, "bin"),
    ...(process.env.PATH ?? "").split(delimiter),
    ...(existsSync(debian) ? readdirSync(debian).map((version) => join(debian, version, "bin")) : []),
    "/usr/sbin",
  ];
  return folders.map((folder) => join(folder, PROGRAMS[name])).find(existsSync);
}

const absence = (name: Package): string => `${PROGRAMS[name]} (${name}) is not installed. See .ci/install-servers.`;

/** For `describe.skipIf`. */
export const missing = (name: Package): boolean => skipsWithout(() => find(name), absence(name));

export function program(name: Package): string {
  const path = find(name);
  if (!path) throw new Error(absence(name));
  return realpathSync(path);
}

/** Distinct loopback ports that nothing listens on. */
export async function freePorts(count: number): Promise<number[]> {
  const holders = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(holders.map((holder) => once(holder, "listening")));
  const ports = holders.map((holder) => (holder.address() as AddressInfo).port);
  await Promise.all(ports.map((_, index) => new Promise((closed) => holders[index]?.close(closed))));
  return ports;
}

interface Launch {
  command: string[];
  url: string;
  /** Rejects until the server is ready. */
  probe(): Promise<unknown>;
  signal?: NodeJS.Signals;
  user?: { uid?: number; gid?: number };
}

async function start(prepare: (folder: string) => Promise<Launch>): Promise<Restartable> {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
  const remove = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  try {
    const launch = await prepare(folder);
    let end: (() => Promise<void>) | undefined;
    const up = async (): Promise<void> => {
      end ??= await runServer(launch, folder);
    };
    const down = async (): Promise<void> => {
      await end?.();
      end = undefined;
    };
    await up();
    return { url: launch.url, up, down, restart: () => down().then(up), stop: () => down().then(remove) };
  } catch (error) {
    remove();
    throw error;
  }
}

/** Resolves, once the server is ready, to the function that ends it. */
async function runServer(launch: Launch, folder: string): Promise<() => Promise<void>> {
  const [file = "", ...args] = launch.command;
  const child = spawn(file, args, { cwd: folder, stdio: ["ignore", "ignore", "pipe"], ...launch.user });
  let log = "";
  child.stderr.on("data", (chunk: Buffer) => {
    log = (log + chunk).slice(-4000);
  });
  const ended = once(child, "exit").catch((error: unknown) => {
    log += error;
  });
  const kill = (): boolean => child.kill(launch.signal ?? "SIGKILL");
  process.once("exit", kill);
  const end = async (): Promise<void> => {
    process.off("exit", kill);
    kill();
    await ended;
  };

  for (const deadline = Date.now() + START_MS / 2; ; await sleep(100)) {
    try {
      await launch.probe();
      return end;
    } catch (cause) {
      if (child.exitCode === null && Date.now() < deadline) continue;
      await end();
      throw new Error(`${file} did not start:\n${log}`, { cause });
    }
  }
}

/** Only with `fsync` does a commit wait for the disk. */
export async function startPostgres({ fsync = false } = {}): Promise<PostgresServer> {
  let data = "";
  const server = await start(async (folder) => {
    data = join(folder, "data");
    const bin = dirname(program("postgresql"));
    // PostgreSQL refuses to run as root. No other user can reach root's cache, so a copy there gets a user namespace.
    const inNamespace = isRoot && bin.startsWith(CACHE);
    const wrapper = inNamespace ? ["unshare", `--map-user=${NOBODY}`] : [];
    const user = isRoot && !inNamespace ? { uid: NOBODY, gid: NOBODY } : {};
    if (user.uid) chownSync(folder, NOBODY, NOBODY);

    const [file = "", ...args] = [...wrapper, join(bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust"];
    await run(file, [...args, "-E", "UTF8", "--no-locale", "--no-sync"], { cwd: folder, ...user });
    const [port] = await freePorts(1);
    return {
      command: [
        ...wrapper,
        join(bin, "postgres"),
        "-D",
        "data",
        "-h",
        HOST,
        "-p",
        `${port}`,
        "-k",
        "",
        "-c",
        `fsync=${fsync}`,
      ],
      url: `postgres://postgres@${HOST}:${port}/postgres`,
      probe: () => run(join(bin, "pg_isready"), ["-h", HOST, "-p", `${port}`, "-U", "postgres"]),
      signal: "SIGQUIT",
      user,
    };
  });
  return { ...server, data };
}

/** PgBouncer in transaction mode before a server, with two connections to it that it hands out in turn. */
export function startPgBouncer(postgres: Server): Promise<Server> {
  return start(async (folder) => {
    const [port] = await freePorts(1);
    const settings = `[databases]
* = host=${HOST} port=${new URL(postgres.url).port} user=postgres
[pgbouncer]
listen_addr = ${HOST}
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
`;
    writeFileSync(join(folder, "pgbouncer.ini"), settings);
    if (isRoot) chownSync(folder, NOBODY, NOBODY);
    const url = `postgres://postgres@${HOST}:${port}/postgres`;
    return {
      command: [program("pgbouncer"), "pgbouncer.ini"],
      url,
      probe: () => run(join(dirname(program("postgresql")), "psql"), ["-Xc", "SELECT", url]),
      user: isRoot ? { uid: NOBODY, gid: NOBODY } : {},
    };
  });
}

/** MySQL or MariaDB, whichever `mysqld` is, with an empty database `shop`. */
export function startMysql(): Promise<Server> {
  return start(async (folder) => {
    const mysqld = program("mysql");
    const options = ["--no-defaults", `--datadir=${join(folder, "data")}`, ...(isRoot ? ["--user=root"] : [])];
    if ((await run(mysqld, ["--version"])).stdout.includes("MariaDB")) {
      await run("mariadb-install-db", [...options, "--auth-root-authentication-method=normal"]);
    } else {
      await run(mysqld, [...options, "--initialize-insecure"]);
    }
    const [port] = await freePorts(1);
    const { createConnection } = await import("mysql2/promise");
    const listen = [`--bind-address=${HOST}`, `--port=${port}`, `--socket=${join(folder, "socket")}`];
    return {
      command: [mysqld, ...options, ...listen, "--loose-mysqlx=OFF", "--performance-schema=OFF", "--skip-log-bin"],
      url: `mysql://root@${HOST}:${port}/shop`,
      probe: async () => {
        const connection = await createConnection(`mysql://root@${HOST}:${port}`);
        await connection.query("create database if not exists shop").finally(() => connection.end());
      },
    };
  });
}

/** SeaweedFS with one bucket. Only listing needs no signature; `put` uses the server's file API. */
export async function startS3(): Promise<S3Server> {
  const [bucket, accessKey, secretKey] = ["results", "test-key", "test-secret"];
  const names = ["s3.port", "filer.port", "master.port", "volume.port"];
  const flags = [...names, ...names.map((name) => `${name}.grpc`)];
  const ports = await freePorts(flags.length);
  const [url, files] = [`http://${HOST}:${ports[0]}`, `http://${HOST}:${ports[1]}/buckets/${bucket}/`];

  const request = async (address: string, init?: RequestInit): Promise<string> => {
    const response = await fetch(address, init);
    if (!response.ok) throw new Error(`SeaweedFS answered ${response.status} for ${address}`);
    return response.text();
  };
  const put = async (key: string, body: string): Promise<void> => {
    await request(files + key, { method: "PUT", body });
  };
  const keys = async (): Promise<string[]> =>
    (await request(`${url}/${bucket}?list-type=2`)).match(/(?<=<Key>)[^<]+/g) ?? [];

  const server = await start(async (folder) => {
    const identity = { name: "test", credentials: [{ accessKey, secretKey }], actions: ["Admin"] };
    writeFileSync(
      join(folder, "s3.json"),
      JSON.stringify({ identities: [identity, { name: "anonymous", actions: ["List"] }] }),
    );
    return {
      command: [
        ...[program("seaweedfs"), "server", `-dir=${folder}`, `-ip=${HOST}`, `-ip.bind=${HOST}`],
        ...["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"],
        ...["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=f.sock"],
        ...flags.map((flag, index) => `-${flag}=${ports[index]}`),
      ],
      url,
      probe: async () => {
        await (await fetch(url)).arrayBuffer();
        await put("ready", "The first write makes the bucket and its volumes.");
        await put("warm", "The second is held until the server has warmed up, some 15 seconds after its start.");
      },
    };
  });
  const env = {
    AWS_ENDPOINT_URL: url,
    AWS_ENDPOINT_URL_S3: url,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: secretKey,
  };
  const stop = async (): Promise<void> => {
    await server.stop();
    // No flag moves these sockets, and a clean shutdown takes many seconds.
    for (const [index, name] of names.entries()) {
      rmSync(`/tmp/seaweedfs-${name.replace(".port", "")}-grpc-${ports[names.length + index]}.sock`, { force: true });
    }
  };
  return { url, stop, bucket, env, keys, put };
}
