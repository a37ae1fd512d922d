servers:
  - {name: bank, script: {language: python, file: bank.py}, timeout: 2m}
agents:
  - {name: teller, owner: admin, servers: [bank]}
rules:
  - {name: banking, server: bank, tool: [count, pay, hold, fill, fork], effect: allow}
  - {name: thief, server: bank, tool: pay, when: 'args.to == "thief"', effect: deny}
  - {name: payments, server: bank, tool: pay, when: 'args.to != "thief"', effect: needs_approval}
