import { Hono } from "hono";

/** The approvals page. It is mounted at `/`, after the API, and needs no key: it asks for one and calls `/v1`. */
export const pageRoutes: Hono = new Hono();
