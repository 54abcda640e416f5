openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: https://{region}.shop.example:8443/api/{version}/
    variables: {region: {default: eu}, version: {default: v1}}
security: [{undeclared: []}]
paths:
  /orders:
    get:
      parameters:
        - {name: limit, in: query, schema: {type: integer, maximum: 100, default: 20, example: many}}
        - {name: state, in: query, schema: {type: string, enum: [open, paid]}}
    post:
      parameters:
        - {name: Idempotency-Key, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "parts.yaml#/Order"}}
      responses: {"201": {}}
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get: {}
  /tags/{name}:
    get:
      parameters:
        - {name: name, in: path, required: true, schema: {type: string, pattern: "^[a-zé ]+$"}}
  /login:
    post:
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [password]
              properties:
                password: {type: string, pattern: "^(?=.*[0-9]).{8,}$"}
                remember: {type: boolean}
  /photos:
    post:
      requestBody:
        content:
          multipart/form-data:
            schema:
              type: object
              required: [photo]
              properties:
                photo: {type: string, format: binary}
                year: {type: integer}
                albums: {type: array, items: {type: integer}}
            encoding: {albums: {explode: false}, photo: {contentType: image/png}}
          image/*: {}
  /pets:
    post:
      requestBody:
        content:
          application/x+json:
          application/json:
            schema:
              oneOf: [{$ref: "#/components/schemas/Cat"}, {$ref: "#/components/schemas/Dog"}]
              discriminator: {propertyName: kind}
components:
  schemas:
    Cat: {type: object, properties: {kind: {type: string}}}
    Dog: {type: object, properties: {kind: {type: string}}}
