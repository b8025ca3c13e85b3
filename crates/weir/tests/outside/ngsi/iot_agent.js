// An agent made of FIWARE's IoT Agent library. It is provisioned with a valve, sends two measures, and takes a command.
const net = require('node:net');
const { promisify } = require('node:util');
const agent = require('iotagent-node-lib');

const [broker, , version] = process.argv.slice(2);
const id = 'urn:ngsi-ld:Valve:1';
const headers = { 'content-type': 'application/json', 'fiware-service': 'default', 'fiware-servicepath': '/hall' };
const send = (method, url, body) => fetch(url, { method, headers, body: JSON.stringify(body) });

async function freePort() {
  const server = net.createServer();
  await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

async function main() {
  const port = await freePort();
  const own = `http://127.0.0.1:${port}`;
  const jsonLdContext = 'https://uri.etsi.org/ngsi-ld/v1/ngsi-ld-core-context-v1.8.jsonld';
  await promisify(agent.activate)({
    logLevel: 'ERROR',
    contextBroker: { url: broker, ngsiVersion: version, jsonLdContext },
    server: { host: '127.0.0.1', port },
    deviceRegistry: { type: 'memory' },
    providerUrl: own,
    timestamp: true,
    types: {},
  });
  const commands = [];
  agent.setCommandHandler((_id, _type, _service, _path, attributes, done) => {
    commands.push(...attributes.map(({ name, value }) => [name, value]));
    done(null, { id, type: 'Valve', attributes: [] });
  });

  const flow = { object_id: 'f', name: 'flow', type: 'Number', metadata: { unitCode: { type: 'Text', value: 'MQH' } } };
  const valve = { device_id: 'v1', apikey: 'key', entity_name: id, entity_type: 'Valve', attributes: [flow] };
  const devices = [{ ...valve, commands: [{ name: 'open', type: 'command' }] }];
  const provisioned = await send('POST', `${own}/iot/devices`, { devices });
  if (!provisioned.ok) throw new Error(await provisioned.text());

  const device = await promisify(agent.getDevice)('v1', 'key', 'default', '/hall');
  for (const [minute, value] of [4, 4.25].entries()) {
    const time = { name: 'TimeInstant', type: 'DateTime', value: `2026-01-01T00:0${minute}:00.000Z` };
    await promisify(agent.update)(id, 'Valve', 'key', [{ name: 'f', type: 'Number', value }, time], device);
  }
  const { status } = await (version === 'ld'
    ? send('PATCH', `${broker}/ngsi-ld/v1/entities/${id}/attrs/open`, { type: 'Property', value: 50 })
    : send('PATCH', `${broker}/v2/entities/${id}/attrs`, { open: { type: 'command', value: 50 } }));
  await promisify(agent.setCommandResult)(id, '', 'key', 'open', 'half open', 'OK', device);
  console.log(JSON.stringify({ commands, status }));
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
