// The built site, served to a real browser.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
const types = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm" };
const server = createServer((request, response) => {
  const file = join(root, "artifacts/web", request.url === "/" ? "index.html" : request.url);
  response.writeHead(200, { "Content-Type": types[extname(file)] ?? "application/json" }).end(readFileSync(file));
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
export const site = `http://127.0.0.1:${server.address().port}/`;
const executablePath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
export const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
after(() => browser.close().then(() => server.close()));

export async function open(url = site, options = {}) {
  const page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"], ...options });
  page.on("pageerror", assert.ifError);
  page.on("request", (request) => assert.ok(request.url().startsWith(site), request.url()));
  await page.goto(url);
  await status(page, "Result:");
  return page;
}

export const status = (page, hasText) => page.locator("#status", { hasText }).waitFor();
export const editor = (page, input) => page.locator(`#${input} .cm-content`);
export const recipeFile = (recipe, name) => readFileSync(join(root, "e2e/recipes", recipe, name), "utf8");
export const linkTo = (inputs) => `${site}#${new URLSearchParams({ settings: "", namespaces: "", manifest: "", nodes: "", ...inputs })}`;
export const yaml = (...objects) => objects.map((object) => JSON.stringify(object)).join("\n---\n");
const podSpec = (spec) => ({ containers: [{ name: "app", image: "app:1" }], ...spec });
export const deployment = (name, spec) => ({ apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec: { template: { spec: podSpec(spec) } } });

export async function paste(page, input, text) {
  await editor(page, input).focus();
  await page.keyboard.press("ControlOrMeta+A");
  await page.evaluate((text) => navigator.clipboard.writeText(text), text);
  await page.keyboard.press("ControlOrMeta+V");
}

export async function copied(page, button) {
  await page.getByRole("button", { name: button }).click();
  await page.locator("#notice", { hasText: "Copied" }).waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}
