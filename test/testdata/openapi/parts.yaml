Order:
  allOf:
    - type: object
      required: [items]
      properties:
        id: {type: integer, readOnly: true}
        due: {type: string, format: date, nullable: true}
        items:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [sku]
            properties:
              sku: {type: string, maxLength: 5}
