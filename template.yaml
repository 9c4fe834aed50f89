AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: tripline decides when a workflow starts, and starts it exactly once.

Parameters:
  StepTargets:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      ARNs of the functions, state machines, queues, event buses and S3 prefixes that workflow steps
      may reach, separated by commas. Wildcards are allowed. The stack's own resources are always
      refused.
    AllowedPattern: "(arn:.+|\\*)?"
    ConstraintDescription: must be ARNs separated by commas, or only * for any
  TriggerBuses:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Names of the event buses that eventbridge triggers may listen to, separated by commas. AWS's
      own events are on the bus named default.
    AllowedPattern: "[0-9A-Za-z._/-]*"
    ConstraintDescription: must be names of event buses, not ARNs, separated by commas
  VpcSubnets:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Ids of private subnets in which to run the api, executor and poll functions, separated by
      commas. They need a NAT gateway, or an endpoint for each AWS service in use.
    AllowedPattern: "(subnet-[0-9a-f]+)?"
    ConstraintDescription: must be ids of subnets, separated by commas
  VpcSecurityGroups:
    Type: CommaDelimitedList
    Default: ""
    Description: Ids of the security groups of the functions in VpcSubnets, separated by commas.
    AllowedPattern: "(sg-[0-9a-f]+)?"
    ConstraintDescription: must be ids of security groups, separated by commas
  AllowedAddresses:
    Type: String
    Default: ""
    Description: >-
      Private or loopback IP addresses, CIDR ranges and host names that outbound requests may reach,
      separated by commas. Public addresses need no entry.
    AllowedPattern: "[0-9A-Za-z._:/, -]*"
    ConstraintDescription: must be IP addresses, CIDR ranges or host names, separated by commas
  PublicUrl:
    Type: String
    Default: ""
    Description: >-
      The address that senders use, if you put a custom domain in front of the HTTP API.
    AllowedPattern: "(https?://[^\\s?#]*[^\\s?#/])?"
    ConstraintDescription: must be an http or https URL with no final slash
  # These defaults leave room for webhooks and timers in a new account, which may run only 10 functions.
  WorkConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: >-
      The most executor instances that the work queue may keep busy. With the usual Lambda quota of
      1,000, choose 50 here and 20 for each of the next four.
  OrderedConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: The most executor instances that the ordered queue may keep busy.
  CheckConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: The most poll instances that checks of polled sources may keep busy.
  CallConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: The most executor instances that slow receivers and notifications may keep busy.
  TimeConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: The most executor instances that schedules, other timers and sweeps may keep busy.
  RequestsPerSecond:
    Type: Number
    Default: 1000
    MinValue: 1
    Description: The rate, and the burst, past which the HTTP API answers 429.
  AlarmTopic:
    Type: String
    Default: ""
    Description: The ARN of an SNS topic that is told of alarms.
    AllowedPattern: "(arn:[a-z-]+:sns:.+)?"
    ConstraintDescription: must be the ARN of an SNS topic
  LogLevel:
    Type: String
    Default: info
    AllowedValues: [warn, info, debug]
    Description: How much the functions log. With debug, every event that starts a run has a line.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365, 731]
    Description: How long logs are kept.

Rules:
  VpcNeedsSecurityGroups:
    RuleCondition: !Not [!Contains [!Ref VpcSubnets, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref VpcSecurityGroups, ""]]
        AssertDescription: VpcSubnets needs VpcSecurityGroups too.
  AnyStepTargetStandsAlone:
    RuleCondition: !Contains [!Ref StepTargets, "*"]
    Assertions:
      - Assert: !EachMemberEquals [!Ref StepTargets, "*"]
        AssertDescription: In StepTargets, * allows every target, so list nothing beside it.

Conditions:
  HasStepTargets: !Not [!Equals [!Join ["", !Ref StepTargets], ""]]
  HasAnyStepTarget: !Equals [!Join ["", !Ref StepTargets], "*"]
  HasTriggerBuses: !Not [!Equals [!Join ["", !Ref TriggerBuses], ""]]
  HasVpc: !Not [!Equals [!Join ["", !Ref VpcSubnets], ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [x86_64]
    Environment:
      Variables:
        TRIPLINE_STACK: !Ref AWS::StackName
        TRIPLINE_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt HttpApi.ApiEndpoint]
        TRIPLINE_LOG: !Ref LogLevel
        TRIPLINE_TABLE: !Ref Table
        TRIPLINE_BUCKET: !Ref Bucket
        TRIPLINE_WORK_QUEUE: !Ref WorkQueue
        TRIPLINE_ORDERED_QUEUE: !Ref OrderedQueue
        TRIPLINE_CHECKS_QUEUE: !Ref ChecksQueue
        TRIPLINE_TIME_QUEUE: !Ref TimeQueue
        TRIPLINE_CALLS_QUEUE: !Ref CallsQueue
        TRIPLINE_SECRETS_PREFIX: !Sub /tripline/${AWS::StackName}/secrets/

Resources:
  # ---- Data

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due_pk, AttributeType: S}
        - {AttributeName: due_sk, AttributeType: S}
        - {AttributeName: time_pk, AttributeType: S}
        - {AttributeName: time_sk, AttributeType: S}
        - {AttributeName: workflow_pk, AttributeType: S}
        - {AttributeName: workflow_sk, AttributeType: S}
        - {AttributeName: state_pk, AttributeType: S}
        - {AttributeName: state_sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: due_pk, KeyType: HASH}
            - {AttributeName: due_sk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: time
          KeySchema:
            - {AttributeName: time_pk, KeyType: HASH}
            - {AttributeName: time_sk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: workflow
          KeySchema:
            - {AttributeName: workflow_pk, KeyType: HASH}
            - {AttributeName: workflow_sk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: state
          KeySchema:
            - {AttributeName: state_pk, KeyType: HASH}
            - {AttributeName: state_sk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # Records point into the bucket, so it is kept with the table.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Id: transit, Prefix: transit/, ExpirationInDays: 31, Status: Enabled}

  OwnerKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The owner's API key of the tripline stack ${AWS::StackName}
      GenerateSecretString:
        PasswordLength: 48
        ExcludeCharacters: '!"#$%&''()*+,-./:;<=>?@[\]^_`{|}~'

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Ref AWS::StackName

  # ---- Queues
  # An undeleted message is its run's timer, so it comes back soon after the executor's timeout.
  # The executor also puts messages off on purpose, hence the many receives.

  WorkQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WorkDeadLetters.Arn, maxReceiveCount: 100}

  TimeQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WorkDeadLetters.Arn, maxReceiveCount: 100}

  CallsQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WorkDeadLetters.Arn, maxReceiveCount: 100}

  WorkDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390

  OrderedQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390
      # The most that SQS allows. A message that moves loses its place, so its last try is made here.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt OrderedDeadLetters.Arn, maxReceiveCount: 1000}

  OrderedDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390

  ChecksQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390
      RedrivePolicy: {deadLetterTargetArn: !GetAtt ChecksDeadLetters.Arn, maxReceiveCount: 100}

  ChecksDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390

  # ---- The HTTP API

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref RequestsPerSecond
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        Format: >-
          {"id":"$context.requestId","from":"$context.identity.sourceIp","route":"$context.routeKey",
          "status":"$context.status","ms":"$context.responseLatency","error":"$context.integrationErrorMessage"}

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      # Under any other prefix, a group takes room in one small policy that the whole region shares.
      LogGroupName: !Sub /aws/vendedlogs/tripline/${AWS::StackName}/access
      RetentionInDays: !Ref LogRetentionDays

  HooksRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: ANY /hooks/{proxy+}
      Target: !Sub integrations/${IngestIntegration}

  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: $default
      Target: !Sub integrations/${ApiIntegration}

  # ---- ingest: checks a webhook and queues it

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tripline-ingest}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ingest
      CodeUri: .
      Role: !GetAtt IngestRole.Arn
      MemorySize: 512
      Timeout: 29
      LoggingConfig: {LogGroup: !Ref IngestLogs}

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  IngestIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt IngestFunction.Arn
      PayloadFormatVersion: "2.0"

  IngestPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref IngestFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt IngestLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"]
                Resource: !GetAtt Table.Arn
              # Anyone can reach this function, so it may write only log lines and large deliveries.
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike: {"dynamodb:LeadingKeys": ["log#*"]}
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Bucket.Arn}/transit/parcels/*
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Bucket.Arn}/*
              # Without it a missing object looks like a forbidden one.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt WorkQueue.Arn, !GetAtt OrderedQueue.Arn]
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/*

  # ---- api: everything that people and the command line ask for

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tripline-api}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-api
      CodeUri: .
      Role: !GetAtt ApiRole.Arn
      MemorySize: 1024
      Timeout: 29
      LoggingConfig: {LogGroup: !Ref ApiLogs}
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref VpcSubnets, SecurityGroupIds: !Ref VpcSecurityGroups}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          TRIPLINE_OWNER_KEY_SECRET: !GetAtt OwnerKey.Id
          TRIPLINE_BUS: !Ref Bus
          TRIPLINE_TRIGGER_BUSES: !Join [",", !Ref TriggerBuses]
          TRIPLINE_WORK_QUEUE_ARN: !GetAtt WorkQueue.Arn
          TRIPLINE_UNDELIVERED_ARN: !GetAtt UndeliveredEvents.Arn
          # It calls no step, but a publish checks each one as the executor would.
          TRIPLINE_ALLOWED_ADDRESSES: !Ref AllowedAddresses
          TRIPLINE_STEP_ROLE: !GetAtt StepRole.Arn
          TRIPLINE_STEP_TARGETS: !Join [",", !Ref StepTargets]
          TRIPLINE_OWN_RESOURCES: !Sub >-
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-ingest,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-poll,
            ${WorkQueue.Arn}, ${WorkDeadLetters.Arn}, ${OrderedQueue.Arn}, ${OrderedDeadLetters.Arn},
            ${ChecksQueue.Arn}, ${ChecksDeadLetters.Arn}, ${UndeliveredEvents.Arn},
            ${TimeQueue.Arn}, ${CallsQueue.Arn}, ${Bus.Arn}, ${Bucket.Arn}

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [HasVpc, [!Ref VpcAccess], !Ref AWS::NoValue]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/*
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt WorkQueue.Arn
                  - !GetAtt OrderedQueue.Arn
                  - !GetAtt ChecksQueue.Arn
                  - !GetAtt TimeQueue.Arn
                  - !GetAtt CallsQueue.Arn
              - Effect: Allow
                Action: ["ssm:GetParameter", "ssm:PutParameter", "ssm:DeleteParameter"]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/*
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt OwnerKey.Id

  # ---- tick: asks each minute for a sweep of what is due

  TickFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tripline-tick}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tick
      CodeUri: .
      Role: !GetAtt TickRole.Arn
      MemorySize: 256
      Timeout: 30
      LoggingConfig: {LogGroup: !Ref TickLogs}
      # The next tick catches up for one that failed.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Minute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  TickLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      Policies:
        - PolicyName: tick
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt TickLogs.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                # The first release's code, which runs until an update has replaced it, uses the work queue.
                Resource: [!GetAtt TimeQueue.Arn, !GetAtt WorkQueue.Arn]

  # ---- executor: decides events and runs steps

  ExecutorFunction:
    Type: AWS::Serverless::Function
    DependsOn: ExecutorAssumesStepRole
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tripline-executor}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-executor
      CodeUri: .
      Role: !GetAtt ExecutorRole.Arn
      MemorySize: 1024
      # The longest call, 5 minutes, and time to record it.
      Timeout: 360
      # It fills the queue that feeds it. tripline counts hops itself.
      RecursiveLoop: Allow
      LoggingConfig: {LogGroup: !Ref ExecutorLogs}
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref VpcSubnets, SecurityGroupIds: !Ref VpcSecurityGroups}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          TRIPLINE_WORK_DEAD_LETTERS: !Ref WorkDeadLetters
          TRIPLINE_ORDERED_DEAD_LETTERS: !Ref OrderedDeadLetters
          TRIPLINE_UNDELIVERED_QUEUE: !Ref UndeliveredEvents
          TRIPLINE_BUS: !Ref Bus
          TRIPLINE_TRIGGER_BUSES: !Join [",", !Ref TriggerBuses]
          TRIPLINE_WORK_QUEUE_ARN: !GetAtt WorkQueue.Arn
          TRIPLINE_UNDELIVERED_ARN: !GetAtt UndeliveredEvents.Arn
          TRIPLINE_ALLOWED_ADDRESSES: !Ref AllowedAddresses
          TRIPLINE_STEP_ROLE: !GetAtt StepRole.Arn
          TRIPLINE_STEP_TARGETS: !Join [",", !Ref StepTargets]
          TRIPLINE_OWN_RESOURCES: !Sub >-
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-ingest,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor,
            arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-poll,
            ${WorkQueue.Arn}, ${WorkDeadLetters.Arn}, ${OrderedQueue.Arn}, ${OrderedDeadLetters.Arn},
            ${ChecksQueue.Arn}, ${ChecksDeadLetters.Arn}, ${UndeliveredEvents.Arn},
            ${TimeQueue.Arn}, ${CallsQueue.Arn}, ${Bus.Arn}, ${Bucket.Arn}
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WorkConcurrency}
        Ordered:
          Type: SQS
          Properties:
            Queue: !GetAtt OrderedQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref OrderedConcurrency}
        Time:
          Type: SQS
          Properties:
            Queue: !GetAtt TimeQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref TimeConcurrency}
        Calls:
          Type: SQS
          Properties:
            Queue: !GetAtt CallsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref CallConcurrency}
        DeadWork:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkDeadLetters.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}
        DeadOrdered:
          Type: SQS
          Properties:
            Queue: !GetAtt OrderedDeadLetters.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}
        Undelivered:
          Type: SQS
          Properties:
            Queue: !GetAtt UndeliveredEvents.Arn
            # Waiting on a queue costs money, and with no bus this one stays empty.
            Enabled: !If [HasTriggerBuses, true, false]
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  ExecutorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ExecutorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [HasVpc, [!Ref VpcAccess], !Ref AWS::NoValue]
      Policies:
        - PolicyName: executor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ExecutorLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/*
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt WorkQueue.Arn
                  - !GetAtt OrderedQueue.Arn
                  - !GetAtt ChecksQueue.Arn
                  - !GetAtt TimeQueue.Arn
                  - !GetAtt CallsQueue.Arn
              - Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                Resource:
                  - !GetAtt WorkQueue.Arn
                  - !GetAtt TimeQueue.Arn
                  - !GetAtt CallsQueue.Arn
                  - !GetAtt WorkDeadLetters.Arn
                  - !GetAtt OrderedQueue.Arn
                  - !GetAtt OrderedDeadLetters.Arn
                  - !GetAtt UndeliveredEvents.Arn
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/*
              # The engine's own secrets, which it replaces when it renews a token.
              - Effect: Allow
                Action: ["ssm:PutParameter", "ssm:DeleteParameter"]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/-connection-*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/-subscription-*
              - Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn

  # Apart from the role, because the two roles name each other.
  ExecutorAssumesStepRole:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: steps
      Roles: [!Ref ExecutorRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Resource: !GetAtt StepRole.Arn}

  # ---- poll: checks polled sources, one an invocation, and queues what is new

  PollFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: tripline-poll}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-poll
      CodeUri: .
      Role: !GetAtt PollRole.Arn
      MemorySize: 1024
      # The longest page, 5 minutes, and time to record it. A longer check goes on in the next.
      Timeout: 360
      # Each check queues the next.
      RecursiveLoop: Allow
      LoggingConfig: {LogGroup: !Ref PollLogs}
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Ref VpcSubnets, SecurityGroupIds: !Ref VpcSecurityGroups}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          TRIPLINE_CHECKS_DEAD_LETTERS: !Ref ChecksDeadLetters
          TRIPLINE_BUS: !Ref Bus
          TRIPLINE_ALLOWED_ADDRESSES: !Ref AllowedAddresses
      Events:
        Checks:
          Type: SQS
          Properties:
            Queue: !GetAtt ChecksQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref CheckConcurrency}
        DeadChecks:
          Type: SQS
          Properties:
            Queue: !GetAtt ChecksDeadLetters.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  PollLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  PollRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [HasVpc, [!Ref VpcAccess], !Ref AWS::NoValue]
      Policies:
        - PolicyName: poll
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt PollLogs.Arn
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  - !GetAtt WorkQueue.Arn
                  - !GetAtt OrderedQueue.Arn
                  - !GetAtt ChecksQueue.Arn
                  - !GetAtt TimeQueue.Arn
                  - !GetAtt CallsQueue.Arn
              - Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                Resource: [!GetAtt ChecksQueue.Arn, !GetAtt ChecksDeadLetters.Arn]
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/*
              # The engine's own secrets, which it replaces when it renews a token.
              - Effect: Allow
                Action: ["ssm:PutParameter", "ssm:DeleteParameter"]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/-connection-*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/tripline/${AWS::StackName}/secrets/-subscription-*

  # ---- What Lambda needs to attach a function to a VPC

  VpcAccess:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasVpc
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          # Only calls from a function's own code carry this key.
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition:
              "Null": {"lambda:SourceFunctionArn": "false"}

  # ---- eventbridge triggers: tripline keeps a rule for each, named tripline.STACK.ID

  RuleKeeping:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: rules
      Roles: [!Ref ApiRole, !Ref ExecutorRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # The ARN of a rule on the default bus names no bus.
          - Effect: Allow
            Action:
              - events:PutRule
              - events:DescribeRule
              - events:ListTargetsByRule
              - events:RemoveTargets
              - events:DeleteRule
            Resource:
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/tripline.${AWS::StackName}.*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*/tripline.${AWS::StackName}.*
          - Effect: Allow
            Action: events:PutTargets
            Resource:
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/tripline.${AWS::StackName}.*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*/tripline.${AWS::StackName}.*
            Condition:
              ForAllValues:ArnEquals: {"events:TargetArn": [!GetAtt WorkQueue.Arn]}
          # A rule can still be removed from a bus that is no longer listed.
          - Effect: Deny
            Action: events:PutRule
            # Each BUS in the list becomes ...:rule/BUS/tripline.*, and default ...:rule/tripline.*
            NotResource: !Split
              - ","
              - !Join
                - ":rule/"
                - !Split
                  - ":rule/default/"
                  - !Join
                    - ""
                    - - "arn:*:events:*:*:rule/"
                      - !Join ["/tripline.*,arn:*:events:*:*:rule/", !Ref TriggerBuses]
                      - /tripline.*

  WorkQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref WorkQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt WorkQueue.Arn
            Condition:
              ArnLike:
                aws:SourceArn:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/tripline.${AWS::StackName}.*
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*/tripline.${AWS::StackName}.*

  # It holds events as EventBridge had them, with their rule in an attribute.
  UndeliveredEvents:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 390

  UndeliveredEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref UndeliveredEvents]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt UndeliveredEvents.Arn
            Condition:
              ArnLike:
                aws:SourceArn:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/tripline.${AWS::StackName}.*
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*/tripline.${AWS::StackName}.*

  # ---- The role under which steps reach AWS

  StepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !GetAtt ExecutorRole.Arn}}
      Policies:
        - PolicyName: never-the-stack
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Deny
                Action: "*"
                # Functions go by name, since they name this role. `:*` covers their versions.
                Resource:
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-ingest
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-ingest:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-poll
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-poll:*
                  - !GetAtt WorkQueue.Arn
                  - !GetAtt TimeQueue.Arn
                  - !GetAtt CallsQueue.Arn
                  - !GetAtt WorkDeadLetters.Arn
                  - !GetAtt OrderedQueue.Arn
                  - !GetAtt OrderedDeadLetters.Arn
                  - !GetAtt ChecksQueue.Arn
                  - !GetAtt ChecksDeadLetters.Arn
                  - !GetAtt UndeliveredEvents.Arn
                  - !GetAtt Bus.Arn
                  - !Sub ${Bucket.Arn}/*
        - !If
          - HasStepTargets
          - PolicyName: listed-targets
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action:
                    - lambda:InvokeFunction
                    - states:StartExecution
                    - sqs:SendMessage
                    - events:PutEvents
                    - s3:PutObject
                  Resource: !Ref StepTargets
                - Effect: Allow
                  Action: ["states:DescribeExecution", "states:StopExecution"]
                  # Each ...:stateMachine:NAME in the list becomes ...:execution:NAME:*
                  Resource: !If
                    - HasAnyStepTarget
                    - "*"
                    - !Split
                      - ","
                      - !Join
                        - ""
                        - - !Join [":execution:", !Split [":stateMachine:", !Join [":*,", !Ref StepTargets]]]
                          - ":*"
          - !Ref AWS::NoValue

  # ---- Alarms
  # The functions empty the dead-letter queues, so their alarms count receives, not depth.

  WorkDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message of the work, time or calls queue failed too often. Look for events with the outcome dead.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesReceived
      Dimensions: [{Name: QueueName, Value: !GetAtt WorkDeadLetters.QueueName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  OrderedDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message of the ordered queue failed too often. Look for events with the outcome dead.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesReceived
      Dimensions: [{Name: QueueName, Value: !GetAtt OrderedDeadLetters.QueueName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  ChecksDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A poll's check broke too often. Read the poll function's logs.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesReceived
      Dimensions: [{Name: QueueName, Value: !GetAtt ChecksDeadLetters.QueueName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  WorkLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event or a run has waited for 15 minutes. Read the executor's logs, or raise WorkConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt WorkQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  TimeLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A timer has been in its queue for 10 minutes. Read the executor's logs, or raise TimeConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt TimeQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  CallsLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A call has waited for 15 minutes for its turn. See tripline receivers, or raise CallConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt CallsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  ChecksLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A poll's check has waited for 15 minutes. Read the poll function's logs, or raise CheckConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt ChecksQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  OrderedLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An ordered event has waited for 15 minutes to be decided. Read the executor's logs, or raise OrderedConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt OrderedQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  UndeliveredEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: EventBridge could not hand an event to tripline. The executor takes it from the rule's dead-letter queue instead.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesReceived
      Dimensions: [{Name: QueueName, Value: !GetAtt UndeliveredEvents.QueueName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  StalledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has finished for 10 minutes, so timers are not ringing. Read the tick's and the executor's logs.
      Namespace: tripline
      MetricName: Sweeps
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The HTTP API keeps answering 5xx. Senders that do not retry are losing events.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref HttpApi}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  FunctionErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A function crashed, timed out or ran out of memory. Read its logs.
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: ingest
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref IngestFunction}]}
            Period: 300
            Stat: Sum
        - Id: api
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref ApiFunction}]}
            Period: 300
            Stat: Sum
        - Id: tick
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]}
            Period: 300
            Stat: Sum
        - Id: executor
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref ExecutorFunction}]}
            Period: 300
            Stat: Sum
        - Id: poll
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref PollFunction}]}
            Period: 300
            Stat: Sum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  FunctionThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda refused to run a function. Ask for a higher concurrency quota, or lower the stack's concurrency parameters.
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: ingest
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref IngestFunction}]}
            Period: 300
            Stat: Sum
        - Id: api
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref ApiFunction}]}
            Period: 300
            Stat: Sum
        - Id: tick
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref TickFunction}]}
            Period: 300
            Stat: Sum
        - Id: executor
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref ExecutorFunction}]}
            Period: 300
            Stat: Sum
        - Id: poll
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Ref PollFunction}]}
            Period: 300
            Stat: Sum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  TableThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: DynamoDB keeps throttling the table or an index. Work waits in the queues meanwhile.
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - Id: reads
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: ReadThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}]}
            Period: 300
            Stat: Sum
        - Id: writes
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: WriteThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}]}
            Period: 300
            Stat: Sum
        - Id: dueWrites
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: WriteThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}, {Name: GlobalSecondaryIndexName, Value: due}]}
            Period: 300
            Stat: Sum
        - Id: timeWrites
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: WriteThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}, {Name: GlobalSecondaryIndexName, Value: time}]}
            Period: 300
            Stat: Sum
        - Id: workflowWrites
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: WriteThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}, {Name: GlobalSecondaryIndexName, Value: workflow}]}
            Period: 300
            Stat: Sum
        - Id: stateWrites
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/DynamoDB, MetricName: WriteThrottleEvents, Dimensions: [{Name: TableName, Value: !Ref Table}, {Name: GlobalSecondaryIndexName, Value: state}]}
            Period: 300
            Stat: Sum
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${HttpApi}"],
            ["AWS/ApiGateway", "4xx", "ApiId", "${HttpApi}"],
            ["AWS/ApiGateway", "5xx", "ApiId", "${HttpApi}"]]}},
          {"type": "metric", "width": 12, "properties": {"title": "Runs", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["tripline", "RunsFinished", "Stack", "${AWS::StackName}"],
            ["tripline", "RunsFailed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "properties": {"title": "Messages", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["tripline", "MessagesHandled", "Stack", "${AWS::StackName}"],
            ["tripline", "MessagesFailed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "properties": {"title": "Backlog", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${WorkQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${TimeQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${CallsQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ChecksQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${OrderedQueue.QueueName}"]]}}
        ]}

Outputs:
  Url:
    Description: The address of the API and the hooks, for TRIPLINE_URL.
    Value: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt HttpApi.ApiEndpoint]
  OwnerKeySecret:
    Description: The Secrets Manager secret that holds the owner's key, for TRIPLINE_KEY.
    Value: !GetAtt OwnerKey.Id
  HttpApiId:
    Description: The HTTP API, for mapping a custom domain to it.
    Value: !Ref HttpApi
  Table:
    Description: The DynamoDB table of workflows, events and runs.
    Value: !Ref Table
  Bucket:
    Description: The S3 bucket of large payloads.
    Value: !Ref Bucket
  Bus:
    Description: The EventBridge bus that gets notifications and finished runs.
    Value: !Ref Bus
  StepRoleArn:
    Description: The role of the AWS steps, for the resource policy of a target in another account.
    Value: !GetAtt StepRole.Arn
