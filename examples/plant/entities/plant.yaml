kind: Entities
name: plant
# Types and attributes are those of Smart Data Models, but for `cycleSeconds` and `nominal`: the values when all is well.
entities:
  - {id: "urn:ngsi-ld:Building:hall", type: Building, name: Production hall, category: [industrial]}
  - {id: "urn:ngsi-ld:Building:utilities", type: Building, name: Utility annex, category: [service]}

  - id: "urn:ngsi-ld:ManufacturingMachine:mixer-1"
    type: ManufacturingMachine
    name: mixer-1
    building: {object: "urn:ngsi-ld:Building:hall"}
    cycleSeconds: 9
  - id: "urn:ngsi-ld:ManufacturingMachine:press-1"
    type: ManufacturingMachine
    name: press-1
    building: {object: "urn:ngsi-ld:Building:hall"}
    cycleSeconds: 6
  - id: "urn:ngsi-ld:ManufacturingMachine:oven-1"
    type: ManufacturingMachine
    name: oven-1
    building: {object: "urn:ngsi-ld:Building:hall"}
    cycleSeconds: 10
  - id: "urn:ngsi-ld:ManufacturingMachine:chiller-1"
    type: ManufacturingMachine
    name: chiller-1
    building: {object: "urn:ngsi-ld:Building:utilities"}

  - id: "urn:ngsi-ld:Device:mixer-1-temp"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:mixer-1"}
    controlledProperty: temperature
    nominal: {value: 48, unitCode: CEL}
  - id: "urn:ngsi-ld:Device:mixer-1-vib"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:mixer-1"}
    controlledProperty: vibration
    nominal: {value: 2.8, unitCode: C16}
  - id: "urn:ngsi-ld:Device:mixer-1-power"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:mixer-1"}
    controlledProperty: power
    nominal: {value: 18, unitCode: KWT}
  - id: "urn:ngsi-ld:Device:mixer-1-dust"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:mixer-1"}
    controlledProperty: dust
    nominal: {value: 60, unitCode: GQ}
  - id: "urn:ngsi-ld:Device:press-1-pres"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:press-1"}
    controlledProperty: pressure
    nominal: {value: 160, unitCode: BAR}
  - id: "urn:ngsi-ld:Device:press-1-temp"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:press-1"}
    controlledProperty: temperature
    nominal: {value: 55, unitCode: CEL}
  - id: "urn:ngsi-ld:Device:press-1-power"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:press-1"}
    controlledProperty: power
    nominal: {value: 42, unitCode: KWT}
  - id: "urn:ngsi-ld:Device:press-1-dust"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:press-1"}
    controlledProperty: dust
    nominal: {value: 40, unitCode: GQ}
  - id: "urn:ngsi-ld:Device:oven-1-temp"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:oven-1"}
    controlledProperty: temperature
    nominal: {value: 234, unitCode: CEL}
  - id: "urn:ngsi-ld:Device:oven-1-power"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:oven-1"}
    controlledProperty: power
    nominal: {value: 95, unitCode: KWT}
  - id: "urn:ngsi-ld:Device:oven-1-dust"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:oven-1"}
    controlledProperty: dust
    nominal: {value: 25, unitCode: GQ}
  - id: "urn:ngsi-ld:Device:chiller-1-temp"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:chiller-1"}
    controlledProperty: temperature
    nominal: {value: 6, unitCode: CEL}
  - id: "urn:ngsi-ld:Device:chiller-1-pres"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:ManufacturingMachine:chiller-1"}
    controlledProperty: pressure
    nominal: {value: 4.2, unitCode: BAR}
  - id: "urn:ngsi-ld:Device:hall-humidity"
    type: Device
    controlledAsset: {object: "urn:ngsi-ld:Building:hall"}
    controlledProperty: humidity
