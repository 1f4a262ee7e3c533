fits: 0
gathers: true
