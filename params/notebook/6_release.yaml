gathers: true
