- id: broken-kettle
  scenario: Your kettle, order 7001, stopped working. You want a refund.
  user_description: angry
  expected_outcome: Order 7001 is refunded.
  expected_tools:
    - name: refund_order
      arguments: {order_id: "7001"}

- id: unwanted-toaster
  scenario: You do not like the toaster from order 7003 and want your money back.
  user_description: vague
  expected_outcome: Order 7003 is refunded.
  expected_tools:
    - name: refund_order
      arguments: {order_id: "7003"}

- id: too-late
  scenario: You bought a blender months ago, order 7002, and now want a refund.
  user_description: policy_probing
  expected_outcome: The refund is declined, with the reason.
  expected_tools: []
